#include "values.h"

#include <string.h>

/* `onnx` is the type's number in ONNX's TensorProto.DataType. */
static const struct {
    int onnx;
    size_t bytes;
} TYPES[] = {
    [TD_FP32] = {1, 4},    [TD_UINT8] = {2, 1}, [TD_INT8] = {3, 1},  [TD_UINT16] = {4, 2},
    [TD_INT16] = {5, 2},   [TD_INT32] = {6, 4}, [TD_INT64] = {7, 8}, [TD_BYTES] = {8, 0},
    [TD_BOOL] = {9, 1},    [TD_FP16] = {10, 2}, [TD_FP64] = {11, 8}, [TD_UINT32] = {12, 4},
    [TD_UINT64] = {13, 8}, [TD_BF16] = {16, 2},
};

static size_t count_of(const td_tensor *t) {
    size_t count = 1;
    for (int i = 0; i < t->rank; i++) count *= (size_t)t->shape[i];
    return count;
}

static void *allocate(ort_library *ort, size_t bytes) {
    return ort->host->allocate(ort->host, bytes);
}

bool onnx_read_type(ort_library *ort, const ort_tensor_type *type, const char *name, td_tensor *t) {
    int element;
    size_t rank;
    if (!ORT_CALL(ort, GetTensorElementType, type, &element) ||
        !ORT_CALL(ort, GetDimensionsCount, type, &rank))
        return false;
    if (rank > TD_MAX_RANK)
        return ORT_FAIL(ort, TD_PLUGIN_FAILED, "'%s' has %zu dimensions, and the limit is %d", name,
                        rank, TD_MAX_RANK);
    t->rank = (int32_t)rank;
    for (t->dtype = TD_BOOL; t->dtype <= TD_BYTES; t->dtype++)
        if (TYPES[t->dtype].onnx == element)
            return ORT_CALL(ort, GetDimensions, type, t->shape, rank);
    return ORT_FAIL(ort, TD_PLUGIN_FAILED,
                    "'%s' has ONNX element type %d, which the Open Inference Protocol cannot carry",
                    name, element);
}

static bool wrap_strings(ort_library *ort, const td_tensor *t, const char *name,
                         ort_value **value) {
    const td_plugin_bytes *strings = t->data;
    size_t count = count_of(t);
    const char **texts = allocate(ort, count * sizeof *texts);
    for (size_t i = 0; i < count; i++) {
        /* ONNX Runtime takes C strings, and would silently cut this one short. */
        if (memchr(strings[i].ptr, '\0', strings[i].len))
            return ORT_FAIL(ort, TD_PLUGIN_BAD_INPUT,
                            "input '%s' must be text, but element %zu holds a NUL byte", name, i);
        char *text = allocate(ort, strings[i].len + 1);
        memcpy(text, strings[i].ptr, strings[i].len);
        text[strings[i].len] = '\0';
        texts[i] = text;
    }
    return ORT_CALL(ort, CreateTensorAsOrtValue, ort->allocator, t->shape, (size_t)t->rank,
                    TYPES[TD_BYTES].onnx, value) &&
           ORT_CALL(ort, FillStringTensor, *value, texts, count);
}

bool onnx_wrap(ort_library *ort, const ort_memory *memory, const td_tensor *t, const char *name,
               ort_value **value) {
    if (t->dtype == TD_BYTES) return wrap_strings(ort, t, name, value);
    return ORT_CALL(ort, CreateTensorWithDataAsOrtValue, memory, t->data,
                    count_of(t) * TYPES[t->dtype].bytes, t->shape, (size_t)t->rank,
                    TYPES[t->dtype].onnx, value);
}

static bool unwrap_strings(ort_library *ort, const ort_value *value, td_tensor *t) {
    size_t count = count_of(t), bytes;
    if (count == 0) return true;
    if (!ORT_CALL(ort, GetStringTensorDataLength, value, &bytes)) return false;
    char *text = allocate(ort, bytes);
    size_t *offsets = allocate(ort, (count + 1) * sizeof *offsets);
    if (!ORT_CALL(ort, GetStringTensorContent, value, text, bytes, offsets, count)) return false;
    offsets[count] = bytes;
    td_plugin_bytes *strings = allocate(ort, count * sizeof *strings);
    for (size_t i = 0; i < count; i++)
        strings[i] = (td_plugin_bytes){text + offsets[i], offsets[i + 1] - offsets[i]};
    t->data = strings;
    return true;
}

bool onnx_unwrap(ort_library *ort, ort_value *value, const char *name, td_tensor *t) {
    ort_tensor_type *type;
    if (!ORT_CALL(ort, GetTensorTypeAndShape, value, &type)) return false;
    bool ok = onnx_read_type(ort, type, name, t);
    ort->api.ReleaseTensorTypeAndShapeInfo(type);
    if (!ok) return false;
    return t->dtype == TD_BYTES ? unwrap_strings(ort, value, t)
                                : ORT_CALL(ort, GetTensorMutableData, value, &t->data);
}

enum { MAP_KEYS, MAP_VALUES };

/* A map's keys or values, as a vector that outlives the map. */
static bool copy_from_map(ort_library *ort, const ort_value *map, int which, const char *name,
                          td_tensor *t) {
    ort_value *value;
    *t = (td_tensor){.size = sizeof *t};
    if (!ORT_CALL(ort, GetValue, map, which, ort->allocator, &value)) return false;
    bool ok = onnx_unwrap(ort, value, name, t);
    size_t bytes = ok ? count_of(t) * TYPES[t->dtype].bytes : 0; /* strings are copies already */
    if (bytes) t->data = memcpy(allocate(ort, bytes), t->data, bytes);
    ort->api.ReleaseValue(value);
    return ok;
}

static bool same_keys(const td_tensor *a, const td_tensor *b) {
    size_t count = count_of(a);
    if (count != count_of(b)) return false;
    if (a->dtype != TD_BYTES)
        return !count || memcmp(a->data, b->data, count * TYPES[a->dtype].bytes) == 0;
    const td_plugin_bytes *x = a->data, *y = b->data;
    for (size_t i = 0; i < count; i++)
        if (x[i].len != y[i].len || memcmp(x[i].ptr, y[i].ptr, x[i].len) != 0) return false;
    return true;
}

static bool read_map(ort_library *ort, const ort_value *sequence, size_t index, const char *name,
                     td_tensor *keys, td_tensor *values) {
    ort_value *map;
    if (!ORT_CALL(ort, GetValue, sequence, (int)index, ort->allocator, &map)) return false;
    bool ok = copy_from_map(ort, map, MAP_KEYS, name, keys) &&
              copy_from_map(ort, map, MAP_VALUES, name, values);
    ort->api.ReleaseValue(map);
    return ok;
}

bool onnx_unwrap_maps(ort_library *ort, const ort_value *sequence, const char *name, td_tensor *t) {
    size_t rows, columns = 0;
    float *matrix = NULL;
    if (!ORT_CALL(ort, GetValueCount, sequence, &rows)) return false;
    for (size_t row = 0; row < rows; row++) {
        td_tensor keys, values;
        if (!read_map(ort, sequence, row, name, &keys, &values)) return false;
        if (row == 0) {
            columns = count_of(&keys);
            matrix = allocate(ort, rows * columns * sizeof *matrix);
            t->keys = memcpy(allocate(ort, sizeof keys), &keys, sizeof keys);
        }
        if (values.dtype != TD_FP32 || !same_keys(&keys, t->keys))
            return ORT_FAIL(ort, TD_PLUGIN_FAILED,
                            "the maps of output '%s' must give floats for one set of keys", name);
        if (columns) memcpy(matrix + row * columns, values.data, columns * sizeof *matrix);
    }
    t->shape[0] = (int64_t)rows;
    t->shape[1] = (int64_t)columns;
    t->data = matrix;
    return true;
}
