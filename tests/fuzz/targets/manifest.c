/* The manifests of models and of workflows, and the files that they name. */
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "archive/runner.h"
#include "archive/stored_zip.h"
#include "archive/war.h"
#include "base/fs.h"
#include "fuzz.h"

static const atomic_bool never;
static const td_unpack_limits limits = {.max_bytes = 1 << 20, .cancelled = &never};

/* A manifest, a model's YAML, and a language model's config.json. */
static bool model(td_str in, td_error *err) {
    static bool has_files;
    if (!has_files) {
        fuzz_file("model/model.onnx", TD_STR(""));
        fuzz_file("model/plugin.so", TD_STR(""));
        has_files = true;
    }
    fuzz_file("model/MAR-INF/MANIFEST.json", fuzz_part(&in));
    td_str yaml = fuzz_part(&in);
    fuzz_file("model/c.yaml", yaml);
    fuzz_file("model/config.json", in);
    td_package_args args = {.path = fuzz_path("model"), .limits = limits};
    td_package p;
    if (!td_package_open(&p, &args, err)) return false;
    CHECK(json_is_object(p.manifest) && json_is_object(p.config));
    CHECK(p.name && p.version && p.runtime);
    bool ok = td_package_choose_runner(&p, &args, err);
    if (ok) CHECK(p.why && (p.handler || p.native));
    td_package_fini(&p);
    return ok;
}

static const char *pack(const td_pair *files, size_t count) {
    const char *path = fuzz_file("packed.zip", TD_STR(""));
    td_stored_zip zip = {.fd = open(path, O_WRONLY | O_CLOEXEC), .time = 1000000000};
    for (const td_pair *file = files; file < files + count; file++)
        CHECK(td_stored_zip_begin(&zip, file->name.ptr, file->value.len, 0100644) &&
              td_stored_zip_write(&zip, file->value.ptr, file->value.len) &&
              td_stored_zip_end(&zip));
    CHECK(td_stored_zip_finish(&zip) && close(zip.fd) == 0);
    td_stored_zip_fini(&zip);
    return path;
}

/* The names and contents of two files. Whatever the manifest names, the folder is the
 * archive's own, and goes with the package. */
static bool packed_model(td_str in, td_error *err) {
    td_pair files[2];
    for (size_t i = 0; i < TD_COUNT(files); i++) {
        files[i].name = td_str_of(fuzz_text(&in));
        files[i].value = fuzz_part(&in);
    }
    td_package_args args = {
        .path = pack(files, TD_COUNT(files)), .scratch = fuzz_path("."), .limits = limits};
    td_package p;
    if (!td_package_open(&p, &args, err)) return false;
    char *unpacked = td_strdup(p.unpacked.path);
    CHECK(td_dir_holds(args.scratch, unpacked));
    CHECK(strcmp(p.dir, unpacked) == 0 || td_dir_holds(unpacked, p.dir));
    bool ok = td_package_choose_runner(&p, &args, err);
    td_package_fini(&p);
    CHECK(!td_is_dir(unpacked) && td_is_file(args.path));
    free(unpacked);
    return ok;
}

static bool workflow(td_str in, td_error *err) {
    const td_pair files[] = {{TD_STR("WAR-INF/MANIFEST.json"), in},
                             {TD_STR("spec.yaml"), TD_STR("")},
                             {TD_STR("handler.py"), TD_STR("")}};
    const char *path = pack(files, TD_COUNT(files));
    td_war war;
    bool ok = td_war_open(&war, path, fuzz_path("."), &limits, err);
    if (ok) CHECK(td_dir_holds(war.dir, war.spec_path) && td_is_file(war.spec_path));
    if (ok && war.handler)
        CHECK(td_str_is(td_str_of(war.handler), "handler.py") ||
              td_str_is(td_str_of(war.handler), "spec.yaml"));
    td_war_fini(&war);
    return ok;
}

const fuzz_parser fuzz_parsers[] = {{'m', model}, {'a', packed_model}, {'w', workflow}, {0}};
