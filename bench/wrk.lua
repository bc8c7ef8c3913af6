-- Posts one body again and again, and compares every answer with the right one.
-- Arguments: the body's file, its content type, the right answer's file.

local threads = {}

local function read(path)
    local file = assert(io.open(path, "rb"))
    local content = file:read("*a")
    file:close()
    return content
end

function setup(thread)
    table.insert(threads, thread)
end

local expected

function init(args)
    wrk.method = "POST"
    wrk.body = read(args[1])
    wrk.headers["Content-Type"] = args[2]
    expected = read(args[3])
    right = 0 -- global, as is first_wrong, so that done() can read it from its own Lua state
end

function response(status, _, body)
    if status == 200 and body == expected then
        right = right + 1
    elseif not first_wrong then
        first_wrong = status .. " " .. body:sub(1, 300):gsub("[^ -~]", "?")
    end
end

function done(summary, latency)
    local all_right = 0
    for _, thread in ipairs(threads) do
        all_right = all_right + thread:get("right")
        if thread:get("first_wrong") then print("First wrong answer: " .. thread:get("first_wrong")) end
    end
    local errors = summary.errors
    print(string.format(
        '{"answers": %d, "right": %d, "socket_errors": %d, "us": %d, "p50_us": %d, "p99_us": %d}',
        summary.requests, all_right, errors.connect + errors.read + errors.write + errors.timeout,
        summary.duration, latency:percentile(50), latency:percentile(99)))
end
