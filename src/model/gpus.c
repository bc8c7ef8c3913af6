#include "model/gpus.h"

#include <ctype.h>
#include <limits.h>
#include <stdlib.h>

#include "base/log.h"
#include "io/child.h"

#define SMI_TIMEOUT_US (30 * TD_SECOND)

enum { DEVICE_ANY, DEVICE_CPU, DEVICE_GPU }; /* the choices of device_type */

/* As CUDA reads it: indices or UUIDs, up to the first entry that is neither. */
static unsigned count_visible(td_str list) {
    unsigned count = 0;
    while (list.len) {
        td_str entry = td_str_trim(td_str_cut(&list, ','));
        int64_t index = -1;
        td_str_to_int(entry, &index);
        if (index < 0 && !td_str_starts_i(entry, "GPU-") && !td_str_starts_i(entry, "MIG-")) break;
        count++;
    }
    return count;
}

static unsigned ask_driver(const char *smi) {
    char *argv[] = {(char *)smi, "--query-gpu=index", "--format=csv", NULL};
    td_buf output = {0};
    td_error err;
    unsigned count = 0;
    if (td_child_output(argv, SMI_TIMEOUT_US, &output, &err)) {
        for (td_str lines = td_buf_str(&output); lines.len;) {
            td_str line = td_str_trim(td_str_cut(&lines, '\n'));
            count += line.len && isdigit((unsigned char)line.ptr[0]);
        }
    } else {
        td_log(TD_WARN, "No GPU is used: %s", err.message);
    }
    td_buf_fini(&output);
    return count;
}

void td_gpus_init(td_gpus *g, const td_settings *settings, const char *smi) {
    const char *visible = getenv("CUDA_VISIBLE_DEVICES");
    unsigned most = (unsigned)td_number(settings, TD_S_GPU_COUNT), found = 0;
    if (visible) {
        found = count_visible(td_str_of(visible));
    } else if (smi && most) {
        found = ask_driver(smi);
    }
    *g = (td_gpus){.count = TD_MIN(found, most)};
}

static bool read_ids(const td_gpus *g, td_gpu_choice *choice, td_str list) {
    if (td_str_starts_i(list, "[") && td_str_ends_i(list, "]"))
        list = (td_str){list.ptr + 1, list.len - 2};
    while (list.len) {
        int64_t id = -1;
        td_str_to_int(td_str_trim(td_str_cut(&list, ',')), &id);
        if (id < 0 || id >= g->count || choice->id_count == TD_MAX_GPUS) return false;
        choice->ids[choice->id_count++] = (unsigned char)id;
    }
    return true;
}

void td_gpus_choose(const td_gpus *g, td_gpu_choice *choice, const td_settings *settings,
                    unsigned per_worker, const char *model_name, bool lenient) {
    uint64_t type = td_number(settings, TD_S_DEVICE_TYPE);
    const char *ids = td_text(settings, TD_S_DEVICE_IDS);
    *choice = (td_gpu_choice){.on_gpu = g->count && type != DEVICE_CPU};
    choice->required = type == DEVICE_GPU || (*ids && type != DEVICE_CPU);
    if (choice->required && !lenient) {
        choice->missing = !choice->on_gpu || !read_ids(g, choice, td_str_of(ids));
    } else if (!choice->on_gpu && (type == DEVICE_GPU || *ids)) {
        td_log(TD_WARN, "%s of %s is ignored: it runs on the CPU",
               type == DEVICE_GPU ? "deviceType" : "deviceIds", model_name);
    } else if (!read_ids(g, choice, td_str_of(ids))) {
        choice->id_count = 0;
        td_log(TD_WARN, "deviceIds of %s is ignored: expected numbers from 0 to %u, got %s",
               model_name, g->count - 1, ids);
    }
    choice->usable = choice->id_count ? choice->id_count : g->count;
    choice->per_worker = choice->on_gpu ? per_worker : 0;
}

int td_gpus_assign(td_gpus *g, td_gpu_choice *choice) {
    if (!choice->on_gpu) return TD_NO_GPU;
    if (choice->per_worker) return 0; /* the first that it sees */
    if (choice->id_count) return choice->ids[choice->turn++ % choice->id_count];
    return (int)(++g->turn % g->count); /* from 1, as in TorchServe */
}

unsigned td_gpus_most_workers(const td_gpu_choice *choice) {
    return choice->per_worker ? choice->usable / choice->per_worker : UINT_MAX;
}

/* Our numbers count the devices that the server itself may see. */
static void add_device(td_buf *list, unsigned id) {
    const char *visible = getenv("CUDA_VISIBLE_DEVICES");
    if (list->len) td_buf_add_char(list, ',');
    if (!visible) {
        td_buf_printf(list, "%u", id);
        return;
    }
    td_str rest = td_str_of(visible);
    for (unsigned i = 0; i < id; i++) td_str_cut(&rest, ',');
    td_buf_add_str(list, td_str_trim(td_str_cut(&rest, ',')));
}

char *td_gpus_visible_to(const td_gpu_choice *choice, unsigned place) {
    if (!choice->per_worker) return NULL;
    td_buf list = {0};
    for (unsigned i = 0; i < choice->per_worker; i++) {
        unsigned at = (place * choice->per_worker + i) % choice->usable;
        add_device(&list, choice->id_count ? choice->ids[at] : at);
    }
    return td_buf_cstr(&list);
}
