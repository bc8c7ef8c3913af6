/* CPUs, GPUs, and the compiler that AOTInductor calls. */
#include <stdio.h>
#include <stdlib.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "base/text.h"
#include "doctor/doctor.h"

/* The kernel's names of those that inference libraries use, on x86-64 and on ARM. */
static const char VECTOR_FLAGS[] = "sse4_2 avx avx2 fma f16c avx_vnni avx512f avx512_vnni "
                                   "avx512_bf16 avx512_fp16 amx_bf16 amx_int8 "
                                   "asimd asimddp sve sve2 bf16 i8mm";

static void report_vectors(void) {
    FILE *file = fopen("/proc/cpuinfo", "re");
    td_buf found = {0};
    char *line = NULL;
    for (size_t room = 0; file && !found.len && getline(&line, &room, file) > 0;) {
        line[strcspn(line, "\n")] = '\0';
        td_str flags = td_str_of(line), key = td_str_trim(td_str_cut(&flags, ':'));
        if (!td_str_is(key, "flags") && !td_str_is(key, "Features")) continue;
        for (td_str wanted = td_str_of(VECTOR_FLAGS); wanted.len;) {
            td_str flag = td_str_cut(&wanted, ' ');
            if (td_text_is_among(flag, flags.ptr))
                td_buf_printf(&found, "%s%.*s", found.len ? " " : "", TD_STR_ARG(flag));
        }
    }
    td_doctor_line("vectors", "%s", found.len ? td_buf_cstr(&found) : "none known");
    if (file) fclose(file);
    free(line);
    td_buf_fini(&found);
}

static void report_gpus(const td_host *host) {
    td_buf said = {0};
    bool listed = td_doctor_ask("nvidia-smi", "--query-gpu=index,name,memory.total,driver_version",
                                "--format=csv,noheader", &said);
    const char *visible = getenv("CUDA_VISIBLE_DEVICES");
    td_doctor_line("GPUs", "%u for workers", host->gpus.count);
    for (td_str lines = td_buf_str(&said); listed && lines.len;) {
        td_str line = td_str_trim(td_str_cut(&lines, '\n'));
        td_doctor_line("", "%.*s", TD_STR_ARG(line));
    }
    if (!listed)
        td_doctor_line("", "nvidia-smi lists none. A GPU needs NVIDIA's driver, and in a container "
                           "`--gpus all`");
    if (visible) td_doctor_line("", "CUDA_VISIBLE_DEVICES is '%s'", visible);
    if (td_source_of(host->settings, TD_S_GPU_COUNT) != TD_FROM_DEFAULT)
        td_doctor_line("", "%s is %s", td_setting_rows[TD_S_GPU_COUNT].key,
                       td_text(host->settings, TD_S_GPU_COUNT));
    td_buf_fini(&said);
}

static void report_compiler(void) {
    const char *chosen = getenv("CXX"), *compiler = chosen && *chosen ? chosen : "g++";
    td_buf said = {0};
    if (td_doctor_ask(compiler, "--version", NULL, &said)) {
        td_str lines = td_buf_str(&said), first = td_str_cut(&lines, '\n');
        td_doctor_line("C++ compiler", "%.*s", TD_STR_ARG(first));
    } else {
        td_doctor_line("C++ compiler",
                       "missing, for `torchd export` to AOTInductor: install %s, or set CXX",
                       compiler);
    }
    td_buf_fini(&said);
}

void td_doctor_machine(const td_host *host) {
    struct utsname system = {0};
    uname(&system);
    printf("\nThis machine, %s\n", system.machine);
    td_doctor_line("CPUs", "%u for workers, of %ld", host->cpus, sysconf(_SC_NPROCESSORS_ONLN));
    report_vectors();
    report_gpus(host);
    report_compiler();
}
