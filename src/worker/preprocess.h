/* The YAML's `preprocess`: how an image becomes the model's one input. */
#pragma once

#include "image/image.h"
#include "tensor/signature.h"
#include "worker/config.h"

typedef struct {
    const td_image_module *module;
    td_image_recipe recipe;
    bool layout_given, rescale_given, rescale;
    float mean[3], std[3];
    const td_tensor_spec *spec;
    td_dtype dtype;
} td_preprocess;

/* Both set everything but the module. */
void td_preprocess_imagenet(td_preprocess *p, const td_worker_config *config);
bool td_preprocess_read(td_preprocess *p, const td_worker_config *config, td_error *err);
/* Loads the decoders. */
bool td_preprocess_open(td_preprocess *p, td_error *err);
/* Checks that the result can be what the model takes, and fills in what the YAML left to it. */
bool td_preprocess_bind(td_preprocess *p, const td_tensor_spec *spec, td_error *err);

/* A batch of one. After a failure, `foreign` says whether Pillow might read the file. */
bool td_preprocess_run(const td_preprocess *p, td_str file, td_arena *arena, td_tensor *t,
                       bool *foreign, td_error *err);
/* The type and shape that a typical image gets, with no data. */
td_tensor td_preprocess_example(const td_preprocess *p);
