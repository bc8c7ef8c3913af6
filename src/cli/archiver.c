#include "cli/archiver.h"

#include <ctype.h>
#include <locale.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "archive/publish.h"
#include "base/fs.h"
#include "base/json.h"
#include "cli/cli.h"

/* 1980 is the first year that a zip can hold; its Unix time field ends in 2106. */
#define FIRST_ZIP_TIME INT64_C(315532800)
#define LAST_ZIP_TIME INT64_C(4294967295)

static const int stop_signals[] = {SIGINT, SIGTERM, SIGHUP};
static atomic_bool cancelled;
static volatile sig_atomic_t caught_signal;

static void on_signal(int number) {
    caught_signal = number;
    cancelled = true;
}

/* So that an interrupted run removes its draft. */
static void catch_signals(void) {
    for (size_t i = 0; i < TD_COUNT(stop_signals); i++) {
        struct sigaction before;
        sigaction(stop_signals[i], NULL, &before);
        if (before.sa_handler == SIG_IGN) continue; /* as under nohup */
        sigaction(stop_signals[i],
                  &(struct sigaction){.sa_handler = on_signal, .sa_flags = (int)SA_RESETHAND},
                  NULL);
    }
    signal(SIGXFSZ, SIG_IGN);
}

static void print_warning(const char *message) {
    fprintf(stderr, "WARNING - %s\n", message);
}

static bool check_name(const td_archiver_job *job, td_error *err) {
    bool ok = isalnum((unsigned char)job->name[0]);
    for (const char *c = job->name; ok && *c; c++)
        ok = isalnum((unsigned char)*c) || strchr("_-.", *c);
    return ok || td_fail(err, TD_INVALID,
                         "%s name contains special characters.\nThe allowed regular expression "
                         "filter for %s name is: ^[A-Za-z0-9][A-Za-z0-9_\\-.]*$",
                         job->title, job->kind);
}

static bool check_target(const td_archiver_job *job, const char *folder, const char *target,
                         td_error *err) {
    if (!td_is_dir(folder))
        return td_fail(err, TD_INVALID,
                       "Given export-path %s is not a directory. Point to a valid export-path "
                       "directory.",
                       folder);
    struct stat info;
    if (lstat(target, &info) != 0) return true;
    if (job->force) fprintf(stderr, "WARNING - Overwriting %s ...\n", target);
    return job->force || td_fail(err, TD_CONFLICT,
                                 "%s already exists.\nPlease specify --force/-f option to "
                                 "overwrite the %s archive output file.\nSee -h/--help for more "
                                 "details.",
                                 target, job->kind);
}

bool td_archiver_check(const td_archiver_job *job, const char *target, td_error *err) {
    const char *folder = job->export_path ? job->export_path : ".";
    /* The warning about overwriting is left to the run that does it. */
    return check_name(job, err) &&
           ((job->force && td_is_dir(folder)) || check_target(job, folder, target, err));
}

/* Never the clock: the same inputs must give the same bytes. */
static bool choose_time(time_t *time, td_error *err) {
    td_str text = td_str_of(getenv("SOURCE_DATE_EPOCH"));
    int64_t seconds = 0;
    if (text.len && !(td_str_to_int(text, &seconds) && seconds >= 0 && seconds <= LAST_ZIP_TIME))
        return td_fail(err, TD_INVALID,
                       "SOURCE_DATE_EPOCH is '%s'; set it to the seconds since 1970, or unset it",
                       text.ptr);
    *time = (time_t)TD_MAX(seconds, FIRST_ZIP_TIME);
    return true;
}

static bool collect(const td_archiver_job *job, time_t time, td_contents *contents, td_error *err) {
    char created[32];
    struct tm parts;
    strftime(created, sizeof created, "%d/%m/%Y %H:%M:%S", gmtime_r(&time, &parts));
    json_t *manifest = json_pack("{ss}", "createdOn", created);
    bool ok = job->collect(job->values, contents, manifest, err);
    json_object_set_new(manifest, "archiverVersion", json_string(job->archiver_version));
    td_buf text = {0};
    td_json_write(&text, manifest, JSON_INDENT(2) | JSON_ENSURE_ASCII);
    td_contents_add_text(contents, job->manifest_name, td_buf_str(&text));
    td_buf_fini(&text);
    json_decref(manifest);
    return ok && td_contents_settle(contents, err);
}

int td_archiver_run(const td_archiver_job *job) {
    setlocale(LC_CTYPE, "C.UTF-8"); /* libarchive marks names as UTF-8 only in such a locale */
    setenv("TZ", "UTC0", 1);        /* and writes a zip's times as local ones */
    tzset();

    char *folder = job->export_path ? td_strdup(job->export_path) : getcwd(NULL, 0);
    if (!folder) folder = td_strdup(".");
    char *target = td_format("%s%s%s%s", folder, td_str_ends_i(td_str_of(folder), "/") ? "" : "/",
                             job->name, job->suffix);
    td_contents contents = {.target = target, .warn = print_warning};
    td_pack_args args = {.format = job->format, .wrapper = job->name, .cancelled = &cancelled};
    td_error err;
    bool ok = check_name(job, &err) && check_target(job, folder, target, &err) &&
              choose_time(&args.time, &err) && collect(job, args.time, &contents, &err);
    catch_signals();
    ok = ok && td_publish(&contents, &args, job->force, &err);
    if (!ok) fprintf(stderr, "ERROR - %s\n", err.message);
    if (ok && job->announces) printf("Wrote %s\n", target);
    td_contents_fini(&contents);
    free(target);
    free(folder);
    if (caught_signal) raise(caught_signal); /* a shell stops its loop only on seeing this */
    return ok ? 0 : TD_EXIT_FAILURE;
}

bool td_archiver_add(td_contents *contents, json_t *object, const char *key, const char *path,
                     td_error *err) {
    if (!path || !*path) return true;
    json_object_set_new(object, key, td_json_str(td_base_name(path)));
    return td_contents_add_file(contents, path, err);
}
