-- Posts one body again and again, and compares every answer with the right one.
-- Arguments: the body's file, its content type, the right answer's file.
-- Other answers of status 200 are left beside that file, as FILE-NUMBER-COUNT, to be judged later.

local MOST_OTHERS = 64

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
local others, other_count = {}, 0

function init(args)
    wrk.method = "POST"
    wrk.body = read(args[1])
    wrk.headers["Content-Type"] = args[2]
    expected = read(args[3])
    -- Global, as is first_other, so that done() can read them from its own Lua state.
    right, counts, answer_path = 0, {}, args[3]
end

function response(status, _, body)
    if status == 200 and body == expected then
        right = right + 1
        return
    end
    first_other = first_other or status .. " " .. body:sub(1, 300):gsub("[^ -~]", "?")
    if status ~= 200 or (not others[body] and other_count == MOST_OTHERS) then return end
    if not others[body] then
        other_count = other_count + 1
        others[body] = other_count
        local file = assert(io.open(answer_path .. "." .. other_count, "wb"))
        file:write(body)
        file:close()
    end
    counts[others[body]] = (counts[others[body]] or 0) + 1
end

function done(summary, latency)
    local all_right = 0
    for _, thread in ipairs(threads) do
        all_right = all_right + thread:get("right")
        if thread:get("first_other") then print("First other answer: " .. thread:get("first_other")) end
        local path = thread:get("answer_path")
        for number, count in ipairs(thread:get("counts")) do
            os.rename(path .. "." .. number, path .. "-" .. number .. "-" .. count)
        end
    end
    local errors = summary.errors
    print(string.format(
        '{"answers": %d, "right": %d, "socket_errors": %d, "us": %d, "p50_us": %d, "p99_us": %d}',
        summary.requests, all_right, errors.connect + errors.read + errors.write + errors.timeout,
        summary.duration, latency:percentile(50), latency:percentile(99)))
end
