/* The workers' Python. Its packages are read from their folders, and none is imported. */
#include <stdio.h>
#include <stdlib.h>

#include "base/fs.h"
#include "doctor/doctor.h"
#include "worker/site.h"

enum { OLDEST_MINOR = 8 };

static const struct {
    const char *name;
    const char *pattern; /* of the name in its .dist-info folder; spaces part several */
    const char *use;
} packages[] = {
    {"torch", "torch", "PyTorch handlers and `torchd export`"},
    {"torchvision", "torchvision", "image handlers with a torch model"},
    {"pillow", "[Pp]illow", "image handlers"},
    {"numpy", "numpy", "ONNX handlers and `torchd export`"},
    {"onnxruntime", "onnxruntime onnxruntime_gpu onnxruntime_openvino onnxruntime_rocm",
     "ONNX handlers and `torchd export --format onnx`"},
    {"onnx", "onnx", "`torchd export --format onnx`"},
    {"onnxscript", "onnxscript", "`torchd export --format onnx`"},
    {"setuptools", "setuptools", "`torchd export` to AOTInductor"},
    {"captum", "captum", "explanations"},
};

/* Empty if it is not installed. */
static td_str find_version(td_sites *sites, td_str name) {
    char *pattern = td_format("%.*s-[0-9]*.*-info", TD_STR_ARG(name));
    const char *found = NULL;
    for (size_t i = 0; !found && i < sites->count; i++)
        found = *td_paths_matching(&sites->arena, sites->folders[i], pattern);
    free(pattern);
    if (!found) return TD_STR("");
    /* NAME-VERSION.dist-info, or NAME-VERSION[-pyX.Y].egg-info */
    const char *start = strchr(td_base_name(found).ptr, '-') + 1;
    td_str rest = {start, (size_t)(strrchr(start, '.') - start)};
    return td_str_cut(&rest, '-');
}

static void report_interpreter(const char *python) {
    td_buf said = {0};
    if (td_doctor_ask(python, "-V", NULL, &said) &&
        td_str_starts_i(td_buf_str(&said), "Python 3.")) {
        const char *version = td_buf_cstr(&said) + strlen("Python ");
        bool old = strtol(version + strlen("3."), NULL, 10) < OLDEST_MINOR;
        td_doctor_line("python", "%s%s", version,
                       old ? ", too old: workers need 3.8 or later" : "");
    } else {
        td_doctor_line("python",
                       "unusable: it does not run as Python 3; name another with --python");
    }
    td_buf_fini(&said);
}

void td_doctor_python(const char *python) {
    printf("\nThe workers' Python, %s\n", python);
    report_interpreter(python);
    td_sites sites = {0};
    td_sites_add_interpreter(&sites, python);
    for (size_t i = 0; i < TD_COUNT(packages); i++) {
        const char *name = packages[i].name;
        td_str version = TD_STR("");
        for (td_str patterns = td_str_of(packages[i].pattern); patterns.len && !version.len;)
            version = find_version(&sites, td_str_cut(&patterns, ' '));
        if (version.len)
            td_doctor_line(name, "%.*s", TD_STR_ARG(version));
        else
            td_doctor_line(name, "missing, for %s: pip install %s", packages[i].use, name);
    }
    td_sites_fini(&sites);
}
