#include "target.h"

#include <elf.h>
#include <signal.h>
#include <string.h>
#include <sys/utsname.h>
#include <unistd.h>

#ifdef __x86_64__
#include <cpuid.h>
#endif

#define MEND "compile it again on a machine like this one, such as with `torchd export`"

/* "" if the package does not say. */
static const char *fact(const aoti_package *package, const char *key) {
    const char *text = json_string_value(json_object_get(package->metadata, key));
    return text ? text : "";
}

/* The first of the instruction sets that `wanted` names and this CPU lacks, or NULL. */
static const char *missing_instructions(const char *wanted) {
#ifdef __x86_64__
    enum { AMX_TILE_BIT = 1 << 24 };
    unsigned unused, features = 0;
    __get_cpuid_count(7, 0, &unused, &unused, &unused, &features);
    const struct {
        const char *name;
        bool present;
    } sets[] = {{"AVX2", __builtin_cpu_supports("avx2")},
                {"AVX512", __builtin_cpu_supports("avx512f")},
                {"AVX512_VNNI", __builtin_cpu_supports("avx512vnni")},
                {"AMX_TILE", features & AMX_TILE_BIT}};
    for (size_t i = 0; i < sizeof sets / sizeof *sets; i++)
        if (!sets[i].present && strstr(wanted, sets[i].name)) return sets[i].name;
#endif
    (void)wanted;
    return NULL;
}

/* dlopen would say that there is no such file. */
static bool is_for_this_machine(const aoti_part *library) {
    extern const Elf64_Ehdr own_header __asm__("__ehdr_start");
    const Elf64_Ehdr *theirs = (const void *)library->bytes;
    return library->len >= sizeof *theirs && memcmp(theirs->e_ident, ELFMAG, SELFMAG) == 0 &&
           theirs->e_machine == own_header.e_machine;
}

bool aoti_needs_gpu(const aoti_package *package) {
    const char *device = fact(package, "AOTI_DEVICE_KEY");
    return *device ? strncmp(device, "cuda", strlen("cuda")) == 0
                   : aoti_package_mentions(package, "aoti_torch_create_cuda_stream_guard");
}

td_plugin_status aoti_check_target(const aoti_package *package, td_plugin_host *host) {
    const char *path = package->path, *device = fact(package, "AOTI_DEVICE_KEY");
    const char *machine = fact(package, "AOTI_MACHINE");
    struct utsname here = {0};
    uname(&here);
    if (!is_for_this_machine(&package->library))
        return host->fail(host, TD_PLUGIN_FAILED,
                          "%s was compiled for another CPU or system (%s %s), and this is %s "
                          "Linux; " MEND,
                          path, *machine ? machine : "not stated", fact(package, "AOTI_PLATFORM"),
                          here.machine);
    const char *missing = missing_instructions(fact(package, "AOTI_CPU_ISA"));
    if (missing && !aoti_needs_gpu(package))
        return host->fail(
            host, TD_PLUGIN_FAILED,
            "%s was compiled for another CPU: it needs %s, which this one lacks; " MEND, path,
            missing);
    if (*device && strcmp(device, "cpu") != 0 && !aoti_needs_gpu(package))
        return host->fail(host, TD_PLUGIN_UNSUPPORTED,
                          "%s was compiled for the device '%s'; serve it with a Python handler",
                          path, device);
    if (aoti_package_mentions(package, "aoti_torch_proxy_executor_call_function"))
        return host->fail(host, TD_PLUGIN_UNSUPPORTED,
                          "%s calls custom operators, or others that need torch's proxy executor; "
                          "serve it with a Python handler",
                          path);
    return TD_PLUGIN_OK;
}

static void on_illegal_instruction(int number) {
    static const char TEXT[] =
        "<3>illegal instruction: the model was probably compiled for another CPU; " MEND "\n";
    ssize_t written = write(STDERR_FILENO, TEXT, sizeof TEXT - 1);
    (void)written;
    raise(number);
}

void aoti_explain_illegal_instructions(void) {
    struct sigaction action = {.sa_handler = on_illegal_instruction, .sa_flags = (int)SA_RESETHAND};
    sigaction(SIGILL, &action, NULL);
}
