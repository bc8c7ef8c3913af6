#include "image/image.h"

__attribute__((visibility("default"))) const td_image_module torchd_image = {td_image_read};
