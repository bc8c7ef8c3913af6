#include "cli/startup_bar.h"

static void update(void *data) {
    td_startup_bar *b = data;
    const td_registry *r = b->registry;
    uint64_t done = 0, total = r->opening_at_startup;
    const char *name = NULL;
    TD_EACH(td_model, m, &r->models, link) {
        if (!m->at_startup) continue;
        bool is_loading = td_model_state_of(m) == TD_STATE_LOADING;
        if (is_loading && !name) name = m->package.name;
        done += !is_loading;
        total++;
    }
    if (done == total || r->stopping) {
        td_bar_end(&b->bar);
        return;
    }
    td_bar_begin(&b->bar, TD_BAR_STEPS, "Loading%s%s", name ? " " : "", name ? name : "");
    td_bar_set(&b->bar, done, total > 1 ? total : 0);
    /* Twice for each drawing, so that a model that has said READY is not shown as loading. */
    td_timer_set(b->timer, td_now_us() + TD_BAR_REDRAW_US / 2);
}

void td_startup_bar_init(td_startup_bar *b, const td_registry *registry) {
    *b = (td_startup_bar){registry, .timer = td_timer_new(registry->host->loop, update, b)};
    if (!td_bars_enabled()) return;
    /* Before any download's or archive's bar, which are to show in its place. */
    td_bar_begin(&b->bar, TD_BAR_STEPS, "Loading");
    td_timer_set(b->timer, td_now_us());
}

void td_startup_bar_fini(td_startup_bar *b) {
    td_bar_end(&b->bar);
    td_timer_free(b->timer);
}
