#include "saved/saved.h"
#include "saved/types.h"
#include "saved/zip.h"

/* The instructions of pickle's protocol 2 are written as their characters: ( marks the start of a
 * tuple and t ends it, c names a global, R calls it, and Q makes a reference to a storage. */

static void put_int(td_buf *pickle, int64_t value) {
    td_buf_add_char(pickle, 'J'); /* the limits on tensors and answers keep it within 32 bits */
    td_buf_add(pickle, &(int32_t){(int32_t)value}, sizeof(int32_t));
}

static void put_text(td_buf *pickle, td_str text) {
    td_buf_add_char(pickle, 'X');
    td_buf_add(pickle, &(uint32_t){(uint32_t)text.len}, sizeof(uint32_t));
    td_buf_add_str(pickle, text);
}

static void put_tuple(td_buf *pickle, const int64_t *values, int count) {
    td_buf_add_char(pickle, '(');
    for (int i = 0; i < count; i++) put_int(pickle, values[i]);
    td_buf_add_char(pickle, 't');
}

static void put_storage(td_buf *pickle, const td_tensor *t, const char *storage) {
    td_buf_add_char(pickle, '(');
    put_text(pickle, TD_STR("storage"));
    if (storage)
        td_buf_printf(pickle, "ctorch\n%s\n", storage);
    else
        td_buf_add_str(pickle, TD_STR("ctorch.storage\nUntypedStorage\n"));
    put_text(pickle, TD_STR("0"));
    put_text(pickle, TD_STR("cpu"));
    put_int(pickle, (int64_t)(storage ? td_tensor_count(t) : td_tensor_bytes(t)));
    td_buf_add_str(pickle, TD_STR("tQ"));
}

static void put_tensor(td_buf *pickle, const td_tensor *t) {
    const td_torch_type *type = &TD_TORCH_TYPES[t->dtype];
    int64_t strides[TD_MAX_RANK] = {0}, stride = 1;
    for (int i = t->rank - 1; i >= 0; i--) {
        strides[i] = stride;
        stride *= TD_MAX(t->shape[i], 1);
    }
    td_buf_add_str(pickle, TD_STR("\x80\x02"));
    td_buf_printf(pickle, "ctorch._utils\n_rebuild_tensor_v%d\n(", type->storage ? 2 : 3);
    put_storage(pickle, t, type->storage);
    put_int(pickle, 0);
    put_tuple(pickle, t->shape, t->rank);
    put_tuple(pickle, strides, t->rank);
    td_buf_add_char(pickle, '\x89'); /* requires_grad is False */
    td_buf_add_str(pickle, TD_STR("ccollections\nOrderedDict\n)R"));
    if (!type->storage) td_buf_printf(pickle, "ctorch\n%s\n", type->dtype);
    td_buf_add_str(pickle, TD_STR("tR."));
}

bool td_saved_write(td_writer *w, const td_tensor *t, td_error *err) {
    if (t->dtype == TD_BYTES) return td_fail(err, TD_INVALID, "it is text, which no tensor holds");
    td_buf pickle = {0};
    put_tensor(&pickle, t);
    const td_pair entries[] = {
        {TD_STR("archive/data.pkl"), td_buf_str(&pickle)},
        {TD_STR("archive/byteorder"), TD_STR("little")},
        {TD_STR("archive/data/0"), {t->data, td_tensor_bytes(t)}},
        {TD_STR("archive/version"), TD_STR("3\n")},
    };
    td_zip_write(w, entries, TD_COUNT(entries));
    td_buf_fini(&pickle);
    return true;
}
