#include "saved/pickle.h"
#include "saved/saved.h"
#include "saved/types.h"
#include "saved/zip.h"

/* The arguments of _rebuild_tensor_v2, and the one that _v3 adds; then a storage's id. */
enum { STORAGE, OFFSET, SIZES, STRIDES, REQUIRES_GRAD, HOOKS, DTYPE };
enum { ID_TAG, ID_CLASS, ID_KEY, ID_DEVICE, ID_SIZE, ID_FIELDS };

typedef struct {
    td_tensor tensor;                    /* type and shape */
    td_dtype wanted;                     /* what it is to be converted to, if that is a type */
    size_t offset, strides[TD_MAX_RANK]; /* in elements */
    td_str key, storage;
} view;

static bool not_a_tensor(td_error *err) {
    return td_fail(err, TD_INVALID,
                   "it holds something other than one plain tensor, such as a dict, a list, or a "
                   "sparse or quantised tensor");
}

static bool is_tuple(const td_pickle *node, size_t count) {
    return node->kind == TD_PICKLE_TUPLE && node->count == count;
}

/* NULL unless `node` calls that function of torch's with `count` arguments. */
static const td_pickle *arguments_of(const td_pickle *node, const char *function, size_t count) {
    if (node->kind != TD_PICKLE_CALL) return NULL;
    const td_pickle *name = &node->items[0], *arguments = &node->items[1];
    bool matches = td_str_is(name->module, "torch._utils") && td_str_is(name->text, function);
    return matches && is_tuple(arguments, count) ? arguments->items : NULL;
}

static bool read_count(const td_pickle *node, size_t *count) {
    *count = (size_t)node->number;
    return node->kind == TD_PICKLE_INT && node->number >= 0;
}

static bool find_type(const td_pickle *name, td_dtype *dtype, td_error *err) {
    if (!td_str_is(name->module, "torch")) return not_a_tensor(err);
    for (*dtype = TD_BOOL; *dtype < TD_BYTES; ++*dtype) {
        const td_torch_type *type = &TD_TORCH_TYPES[*dtype];
        if ((type->storage && td_str_is(name->text, type->storage)) ||
            td_str_is(name->text, type->dtype))
            return true;
    }
    return td_fail(err, TD_INVALID, "its type, torch.%.*s, is not supported",
                   (int)TD_MIN(name->text.len, 100), name->text.ptr);
}

static bool read_view(const td_pickle *root, view *v, td_error *err) {
    const td_pickle *parameter = arguments_of(root, "_rebuild_parameter", 3);
    if (parameter) root = &parameter[0];
    const td_pickle *v3 = arguments_of(root, "_rebuild_tensor_v3", DTYPE + 1);
    const td_pickle *arguments = v3 ? v3 : arguments_of(root, "_rebuild_tensor_v2", HOOKS + 1);
    if (!arguments || arguments[STORAGE].kind != TD_PICKLE_PERSISTENT) return not_a_tensor(err);
    const td_pickle *id = arguments[STORAGE].items, *sizes = &arguments[SIZES];
    if (!is_tuple(id, ID_FIELDS) || id->items[ID_KEY].kind != TD_PICKLE_TEXT ||
        sizes->kind != TD_PICKLE_TUPLE || !is_tuple(&arguments[STRIDES], sizes->count) ||
        !read_count(&arguments[OFFSET], &v->offset))
        return not_a_tensor(err);
    v->key = id->items[ID_KEY].text;
    if (!find_type(v3 ? &v3[DTYPE] : &id->items[ID_CLASS], &v->tensor.dtype, err)) return false;
    for (size_t i = 0; i < sizes->count; i++) {
        if (!td_tensor_add_dimension(&v->tensor, sizes->items[i].number, err)) return false;
        if (sizes->items[i].kind != TD_PICKLE_INT ||
            !read_count(&arguments[STRIDES].items[i], &v->strides[i]))
            return not_a_tensor(err);
    }
    return td_tensor_check_shape(&v->tensor, err);
}

static bool find_storage(td_str file, view *v, td_error *err) {
    td_buf name = {0};
    td_buf_printf(&name, "data/%.*s", TD_STR_ARG(v->key));
    td_str order;
    bool ok = td_zip_find(file, td_buf_str(&name), &v->storage, err) &&
              td_zip_find(file, TD_STR("byteorder"), &order, err);
    td_buf_fini(&name);
    if (!ok) return false;
    if (!v->storage.ptr) return td_fail(err, TD_INVALID, "its zip file lacks the tensor's data");
    return !td_str_is(order, "big") ||
           td_fail(err, TD_INVALID, "it was saved on a big-endian machine");
}

/* For a view that is not empty. */
static bool check_bounds(const view *v, td_error *err) {
    const td_tensor *t = &v->tensor;
    size_t last = v->offset, reach;
    bool overflows = false;
    for (int i = 0; i < t->rank && !overflows; i++)
        overflows = __builtin_mul_overflow(t->shape[i] - 1, v->strides[i], &reach) ||
                    __builtin_add_overflow(last, reach, &last);
    if (overflows || last >= v->storage.len / td_dtype_about(t->dtype)->bytes)
        return td_fail(err, TD_INVALID, "its offset, shape and strides reach past its data");
    const td_dtype_info *wanted = v->wanted == TD_BYTES ? NULL : td_dtype_about(v->wanted);
    size_t bytes = TD_MAX(td_tensor_bytes(t), wanted ? td_tensor_count(t) * wanted->bytes : 0);
    if (td_tensor_bytes(t) > v->storage.len && bytes > TD_SAVED_MAX_EXPANDED_BYTES)
        return td_fail(err, TD_INVALID,
                       "it expands %zu bytes to %zu, and the limit for that is %zu MiB",
                       v->storage.len, bytes, TD_SAVED_MAX_EXPANDED_BYTES >> 20);
    return true;
}

static bool is_contiguous(const view *v) {
    size_t expected = 1;
    for (int i = v->tensor.rank - 1; i >= 0; i--) {
        if (v->tensor.shape[i] != 1 && v->strides[i] != expected) return false;
        expected *= (size_t)v->tensor.shape[i];
    }
    return true;
}

/* Copies what lies `depth` dimensions deep from element `at` on, and returns where it ended. */
static char *gather(const view *v, size_t bytes, int depth, size_t at, char *to) {
    if (depth == v->tensor.rank) return mempcpy(to, v->storage.ptr + at * bytes, bytes);
    for (int64_t i = 0; i < v->tensor.shape[depth]; i++, at += v->strides[depth])
        to = gather(v, bytes, depth + 1, at, to);
    return to;
}

static bool lay_out(view *v, td_arena *arena, td_error *err) {
    td_tensor *t = &v->tensor;
    size_t bytes = td_dtype_about(t->dtype)->bytes;
    if (td_tensor_count(t) == 0) return td_tensor_allocate(t, arena);
    if (!check_bounds(v, err)) return false;
    if (is_contiguous(v)) return td_tensor_adopt(t, v->storage.ptr + v->offset * bytes, arena, err);
    gather(v, bytes, 0, v->offset, td_tensor_allocate(t, arena));
    return td_tensor_adopt(t, t->data, arena, err);
}

static bool convert(const td_tensor *from, td_tensor *t, td_arena *arena, td_error *err) {
    td_dtype wanted = td_dtype_about(t->dtype) ? t->dtype : from->dtype;
    *t = *from;
    if (wanted == from->dtype) return true;
    if (wanted == TD_BYTES) return td_fail(err, TD_INVALID, "it holds numbers");
    t->dtype = wanted;
    void *data = td_tensor_allocate(t, arena);
    size_t bytes = td_dtype_about(from->dtype)->bytes;
    for (size_t at = 0, count = td_tensor_count(t); at < count; at++) {
        td_number number = td_dtype_load(from->dtype, (const char *)from->data + at * bytes);
        if (!td_tensor_store(t, data, at, number, err)) return false;
    }
    return true;
}

bool td_saved_read(td_str file, td_tensor *t, td_arena *arena, td_error *err) {
    if (file.len < 2 || memcmp(file.ptr, "PK", 2) != 0)
        return td_fail(
            err, TD_INVALID,
            "it is not what torch.save has written since torch 1.6, which is a zip file");
    td_str pickle;
    td_pickle root;
    if (!td_zip_find(file, TD_STR("data.pkl"), &pickle, err)) return false;
    if (!pickle.ptr) return td_fail(err, TD_INVALID, "its zip file has no data.pkl");
    if (!td_pickle_read(pickle, arena, &root)) return not_a_tensor(err);
    view v = {.tensor = td_tensor_of(TD_FP32), .wanted = t->dtype};
    return read_view(&root, &v, err) && find_storage(file, &v, err) && lay_out(&v, arena, err) &&
           convert(&v.tensor, t, arena, err);
}
