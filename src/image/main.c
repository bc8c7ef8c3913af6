/* time-image: the CPU time of ImageNet's preprocessing of one file, for the benchmark. */
#include <stdio.h>
#include <time.h>

#include "base/fs.h"
#include "image/image.h"
#include "image/kernels.h"

static const char USAGE[] =
    "usage: time-image [--portable] IMAGE RUNS [TENSOR]\n"
    "Decodes, resizes to 256, crops to 224 and normalises IMAGE, RUNS times, and prints the CPU\n"
    "time of a run as JSON. Writes the result, FP32 [3, 224, 224], to TENSOR.\n";

static double cpu_ms(void) {
    struct timespec now;
    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &now);
    return (double)now.tv_sec * 1e3 + (double)now.tv_nsec / 1e6;
}

static void normalise_as_imagenet(td_image_recipe *recipe) {
    static const float MEAN[] = TD_IMAGENET_MEAN, STD[] = TD_IMAGENET_STD;
    for (int c = 0; c < 3; c++) {
        for (int level = 0; level < 256; level++) {
            float value = ((float)level / 255 - MEAN[c]) / STD[c];
            memcpy(&recipe->levels[c][level], &value, sizeof value);
        }
    }
}

static bool save(const char *path, const td_image *image, td_error *err) {
    size_t count = 3 * (size_t)image->size.width * (size_t)image->size.height;
    FILE *file = fopen(path, "wb");
    bool ok = file && fwrite(image->data, sizeof(float), count, file) == count;
    if (file && fclose(file) != 0) ok = false;
    return ok || td_fail(err, TD_INVALID, "cannot write %s", path);
}

int main(int argc, char **argv) {
    bool portable = argc > 1 && strcmp(argv[1], "--portable") == 0;
    char **args = argv + 1 + portable;
    int count = argc - 1 - portable;
    int64_t runs = 0;
    if (count < 2 || count > 3 || !td_str_to_int(td_str_of(args[1]), &runs) || runs < 1) {
        fputs(USAGE, stderr);
        return 2;
    }
    td_image_recipe recipe = {.short_side = 256,
                              .crop = {224, 224},
                              .portable = portable,
                              .max_pixels = TD_IMAGE_MAX_PIXELS,
                              .element_bytes = sizeof(float)};
    normalise_as_imagenet(&recipe);

    td_buf file = {0};
    td_arena arena = {0};
    td_image image = {0};
    td_error err;
    bool ok = td_read_file(args[0], TD_IMAGE_MAX_ELEMENTS, &file, &err);
    double total_ms = 0, best_ms = 0;
    for (int64_t run = 0; ok && run < runs; run++) {
        double began_ms = cpu_ms();
        td_arena_fini(&arena);
        ok = td_image_read(&recipe, td_buf_str(&file), &arena, &image, &err);
        double took_ms = cpu_ms() - began_ms;
        total_ms += took_ms;
        if (run == 0 || took_ms < best_ms) best_ms = took_ms;
    }
    if (ok && count == 3) ok = save(args[2], &image, &err);
    if (ok)
        printf("{\"mean_cpu_ms\": %.4f, \"best_cpu_ms\": %.4f, \"avx2\": %s}\n",
               total_ms / (double)runs, best_ms, !portable && td_avx2_kernels() ? "true" : "false");
    else
        fprintf(stderr, "%s\n", err.message);
    td_arena_fini(&arena);
    td_buf_fini(&file);
    return ok ? 0 : 1;
}
