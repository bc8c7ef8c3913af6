/* One file, because torch's headers take most of the time that it takes to compile. */
#include "shim.h"

#include <ATen/Parallel.h>
#include <ATen/Version.h>
#include <ATen/ops/from_blob.h>
#include <ATen/ops/scalar_tensor.h>
#include <torch/csrc/jit/ir/alias_analysis.h>
#include <torch/csrc/jit/passes/inliner.h>
#include <torch/csrc/jit/python/update_graph_executor_opt.h>
#include <torch/csrc/jit/serialization/import.h>

namespace jit = torch::jit;
using std::string;

struct ts_module {
    td_plugin_host *host = nullptr;
    string path;
    c10::Device device = c10::kCPU;
    jit::Module module;
    /* An optimised module may refuse what the file's own takes. Until it has run once, the file's
     * gets a try at what it refuses. */
    bool on_probation = false;
    std::optional<jit::Module> plain;

    std::deque<string> texts; /* owns the signature's */
    std::vector<ts_parameter> parameters;
    std::vector<const char *> result_names;

    std::vector<std::pair<string, at::Tensor>> parts; /* of the last run */
    std::vector<ts_result> results;
};

namespace {

constexpr std::pair<td_dtype, at::ScalarType> DTYPES[] = {
    {TD_BOOL, at::kBool},     {TD_UINT8, at::kByte},    {TD_UINT16, at::kUInt16},
    {TD_UINT32, at::kUInt32}, {TD_UINT64, at::kUInt64}, {TD_INT8, at::kChar},
    {TD_INT16, at::kShort},   {TD_INT32, at::kInt},     {TD_INT64, at::kLong},
    {TD_FP16, at::kHalf},     {TD_BF16, at::kBFloat16}, {TD_FP32, at::kFloat},
    {TD_FP64, at::kDouble},
};

/* The cause alone, without the model's source or torch's stack. */
string cause_of(const std::exception &problem) {
    const auto *theirs = dynamic_cast<const c10::Error *>(&problem);
    string text = theirs ? theirs->what_without_backtrace() : problem.what();
    text.erase(text.find_last_not_of(" \n") + 1);
    text.erase(0, text.find_first_not_of(" \n"));
    if (text.find("Traceback of TorchScript") != string::npos) {
        const size_t kind = text.rfind("Error: ");
        text.erase(0, text.rfind('\n', kind) + 1);
    }
    return text.substr(0, text.find('\n'));
}

td_plugin_status status_of(const string &cause, td_plugin_status otherwise) {
    for (const char *sign : {"out of memory", "can't allocate memory", "bad_alloc"})
        if (cause.find(sign) != string::npos) return TD_PLUGIN_OUT_OF_MEMORY;
    return otherwise;
}

string key_path(const string &path, const string &key) {
    return path.empty() ? key : path + "." + key;
}

string place_path(const string &path, size_t place) {
    return (path.empty() ? "output_" : path + ".") + std::to_string(place);
}

string field_path(const string &path, const c10::TupleType &type, size_t place) {
    return type.schema() ? key_path(path, type.schema()->arguments()[place].name())
                         : place_path(path, place);
}

string leaf_name(const string &path) {
    return path.empty() ? "output" : path;
}

string key_text(const c10::IValue &key) {
    return key.isString() ? key.toStringRef() : c10::str(key);
}

/* What the graph puts in a list or a dict: items, or keys and values in turn. False if that
 * depends on the run. */
bool find_contents(const jit::Value *container, std::vector<const jit::Value *> &contents) {
    const jit::Node *maker = container->node();
    if (maker->kind() != c10::prim::ListConstruct && maker->kind() != c10::prim::DictConstruct)
        return false;
    contents.assign(maker->inputs().begin(), maker->inputs().end());
    std::vector<const jit::Node *> additions;
    for (const jit::Use &use : container->uses()) {
        const c10::FunctionSchema *schema = use.user->maybeSchema();
        if (use.offset != 0 || !schema || !schema->is_mutable()) continue;
        const bool adds = maker->kind() == c10::prim::ListConstruct
                              ? use.user->kind() == c10::aten::append
                              : use.user->kind() == c10::aten::_set_item;
        if (!adds || use.user->owningBlock() != maker->owningBlock()) return false;
        additions.push_back(use.user);
    }
    std::sort(additions.begin(), additions.end(), [](auto a, auto b) { return a->isBefore(b); });
    for (const jit::Node *each : additions)
        contents.insert(contents.end(), each->inputs().begin() + 1, each->inputs().end());
    return true;
}

/* The names that `flatten` will give. `value` may be null. False if the graph does not show them.
 */
bool foresee(const c10::TypePtr &type, const jit::Value *value, const string &path,
             std::vector<string> &names) {
    if (const auto tuple = type->cast<c10::TupleType>()) {
        const bool built = value && value->node()->kind() == c10::prim::TupleConstruct;
        for (size_t i = 0; i < tuple->elements().size(); i++)
            if (!foresee(tuple->elements()[i], built ? value->node()->input(i) : nullptr,
                         field_path(path, *tuple, i), names))
                return false;
        return true;
    }
    const bool dict = type->kind() == c10::TypeKind::DictType;
    if (!dict && type->kind() != c10::TypeKind::ListType) {
        const string name = leaf_name(path);
        if (type->kind() != c10::TypeKind::NoneType &&
            std::find(names.begin(), names.end(), name) == names.end())
            names.push_back(name);
        return true;
    }
    std::vector<const jit::Value *> contents;
    if (!value || !find_contents(value, contents)) return false;
    for (size_t i = 0; i < contents.size(); i++) {
        const auto key = dict ? jit::toIValue(contents[i++]) : std::nullopt;
        if (dict && !key) return false;
        const string inner = key ? key_path(path, key_text(*key)) : place_path(path, i);
        if (!foresee(contents[i]->type(), contents[i], inner, names)) return false;
    }
    return true;
}

void flatten(ts_module &m, const c10::IValue &value, const string &path) {
    if (value.isTensor()) {
        const at::Tensor &t = value.toTensor();
        const at::Tensor dense = t.layout() == at::kStrided ? t : t.to_dense();
        m.parts.emplace_back(leaf_name(path), dense.to(at::kCPU).resolve_neg().contiguous());
    } else if (value.isScalar()) {
        const at::Scalar number = value.toScalar();
        m.parts.emplace_back(leaf_name(path), at::scalar_tensor(number, number.type()));
    } else if (value.isTuple()) {
        const auto &tuple = value.toTupleRef();
        for (size_t i = 0; i < tuple.size(); i++)
            flatten(m, tuple.elements()[i], field_path(path, *tuple.type(), i));
    } else if (value.isList()) {
        const auto list = value.toListRef();
        for (size_t i = 0; i < list.size(); i++) flatten(m, list[i], place_path(path, i));
    } else if (value.isGenericDict()) {
        for (const auto &entry : value.toGenericDict())
            flatten(m, entry.value(), key_path(path, key_text(entry.key())));
    } else if (!value.isNone()) {
        throw std::runtime_error("'" + leaf_name(path) + "' is a " + value.tagKind() +
                                 ", not a tensor; serve this model with a Python handler");
    }
}

td_tensor view_of(const string &name, const at::Tensor &theirs) {
    td_tensor t{};
    t.size = sizeof t;
    for (const auto &[ours, type] : DTYPES)
        if (type == theirs.scalar_type()) t.dtype = ours;
    if (!t.dtype || theirs.dim() > TD_MAX_RANK)
        throw std::runtime_error(c10::str("'", name, "' is ", theirs.scalar_type(), " ",
                                          theirs.sizes(), "; convert it in the model"));
    t.rank = static_cast<int32_t>(theirs.dim());
    std::copy(theirs.sizes().begin(), theirs.sizes().end(), t.shape);
    t.data = theirs.const_data_ptr();
    return t;
}

c10::IValue argument_of(const ts_module &m, const ts_parameter &parameter, const td_tensor &t) {
    for (const auto &[ours, type] : DTYPES) {
        if (ours != t.dtype) continue;
        const at::Tensor view =
            at::from_blob(const_cast<void *>(t.data), {t.shape, static_cast<size_t>(t.rank)}, type);
        if (parameter.dtype != TD_ANY_TYPE) return view.item();
        /* A copy: the model may write to it or keep it, and the host may run it again. */
        return view.to(m.device, type, false, true);
    }
    throw std::runtime_error(string("'") + parameter.name +
                             "' is text, which a tensor cannot hold");
}

c10::IValue forward(const ts_module &m, const jit::Module &module,
                    const td_tensor *const *arguments) {
    const jit::Method method = module.get_method("forward");
    const auto &declared = method.function().getSchema().arguments();
    jit::Stack stack;
    for (size_t i = 0; i < m.parameters.size(); i++)
        stack.push_back(arguments[i] ? argument_of(m, m.parameters[i], *arguments[i])
                                     : declared[i + 1].default_value().value_or(c10::IValue()));
    return method(std::move(stack));
}

jit::Module read_module(const ts_module &m) {
    jit::Module module = jit::load(m.path, m.device, false);
    module.eval();
    return module;
}

c10::IValue forward_on_probation(ts_module &m, const td_tensor *const *arguments) {
    c10::IValue returned;
    try {
        returned = forward(m, m.module, arguments);
    } catch (const std::exception &problem) {
        if (!m.plain) m.plain = read_module(m);
        returned = forward(m, *m.plain, arguments);
        m.module = *m.plain;
        m.host->log(m.host, TD_PLUGIN_WARN, "running the model as saved; optimised, it fails: %s",
                    cause_of(problem).c_str());
    }
    m.on_probation = false;
    m.plain.reset();
    return returned;
}

/* Freezing frees the methods that it inlined, yet their nodes still point to them, and libtorch
 * follows those pointers to describe an error. */
void forget_inlined_methods(jit::Block *block, jit::Function *forward) {
    for (jit::Node *node : block->nodes()) {
        if (node->callstack())
            node->setCallStack(
                c10::make_intrusive<jit::InlinedCallStack>(forward, node->sourceRange()));
        for (jit::Block *inner : node->blocks()) forget_inlined_methods(inner, forward);
        if (node->hasAttribute(c10::attr::Subgraph))
            forget_inlined_methods(node->g(c10::attr::Subgraph)->block(), forward);
    }
}

/* Whether the node's effect depends on how a tensor lies in memory. */
bool minds_layout(const jit::Node *node, const jit::AliasDb &aliases) {
    const string kind = node->kind().toQualString();
    const auto is_any = [&kind](std::initializer_list<const char *> signs) {
        return std::any_of(signs.begin(), signs.end(),
                           [&kind](const char *sign) { return kind.find(sign) != string::npos; });
    };
    if (is_any({"view", "stride", "is_contiguous", "resize", "prim::Call"}) ||
        node->hasAttribute(c10::attr::Subgraph))
        return true;
    /* Channels-last, these sum in floats, and lose the variance if the mean is far larger. */
    if (is_any({"group_norm"})) return true;
    if (kind == "aten::batch_norm")
        return jit::constant_as<bool>(node->namedInput("training")).value_or(true);
    /* These copy in one layout and share in the other, which a write then shows. */
    return is_any({"reshape", "flatten", "ravel", "contiguous"}) && aliases.hasWriters(node);
}

/* False if the block holds a node that minds the layout. */
bool find_convolutions(jit::Block *block, const jit::AliasDb &aliases,
                       std::vector<jit::Node *> &found) {
    for (jit::Node *node : block->nodes()) {
        if (minds_layout(node, aliases)) return false;
        if (node->kind() == c10::aten::conv2d || node->kind() == c10::aten::_convolution)
            found.push_back(node);
        for (jit::Block *inner : node->blocks())
            if (!find_convolutions(inner, aliases, found)) return false;
    }
    return true;
}

/* With AVX-512, convolutions whose weights lie channels-last take a third less time than in
 * optimize_for_inference's layout; with AVX2 a little more. Their outputs then lie so too. */
bool lay_channels_last(const ts_module &m, const std::shared_ptr<jit::Graph> &graph) {
    std::vector<jit::Node *> convolutions;
    if (!m.device.is_cpu() || at::get_cpu_capability() != "AVX512" ||
        !find_convolutions(graph->block(), jit::AliasDb(graph), convolutions))
        return false;
    bool any = false;
    for (jit::Node *node : convolutions) {
        jit::Node *constant = node->input(1)->node();
        if (constant->kind() != c10::prim::Constant || !constant->hasAttribute(c10::attr::value))
            continue;
        const at::Tensor weights = constant->t(c10::attr::value);
        if (weights.dim() != 4 || weights.is_mkldnn()) continue;
        constant->t_(c10::attr::value, weights.contiguous(c10::MemoryFormat::ChannelsLast));
        constant->output()->setType(c10::TensorType::get());
        any = true;
    }
    return any;
}

void optimize(ts_module &m) {
    try {
        jit::Module frozen =
            m.module.hasattr("training") ? jit::freeze(m.module) : m.module.clone();
        const bool channels_last = lay_channels_last(m, frozen.get_method("forward").graph());
        m.module = channels_last ? frozen : jit::optimize_for_inference(frozen);
        const jit::Method method = m.module.get_method("forward");
        forget_inlined_methods(method.graph()->block(), &method.function());
        m.on_probation = true;
        m.host->log(m.host, TD_PLUGIN_DEBUG, "the model is frozen and optimised%s",
                    channels_last ? ", channels-last" : "");
    } catch (const std::exception &problem) {
        m.host->log(m.host, TD_PLUGIN_INFO,
                    "running the model as saved; it cannot be optimised: %s",
                    cause_of(problem).c_str());
    }
}

td_dtype dtype_taken_by(c10::TypePtr type) {
    if (const auto optional = type->cast<c10::OptionalType>()) type = optional->getElementType();
    switch (type->kind()) {
    case c10::TypeKind::TensorType:
        return TD_ANY_TYPE;
    case c10::TypeKind::IntType:
        return TD_INT64;
    case c10::TypeKind::FloatType:
        return TD_FP64;
    case c10::TypeKind::BoolType:
        return TD_BOOL;
    default:
        return td_dtype{};
    }
}

ts_signature read_signature(ts_module &m) {
    const auto keep = [&m](const string &text) { return m.texts.emplace_back(text).c_str(); };
    const jit::Method method = m.module.get_method("forward");
    const auto &declared = method.function().getSchema().arguments();
    for (size_t i = 1; i < declared.size(); i++) /* after `self` */
        m.parameters.push_back(
            {keep(declared[i].name()), keep(declared[i].type()->annotation_str()),
             dtype_taken_by(declared[i].type()), declared[i].default_value().has_value()});
    const auto graph = method.graph()->copy();
    jit::Inline(*graph);
    const jit::Value *returned = graph->outputs().at(0);
    std::vector<string> names;
    if (foresee(returned->type(), returned, "", names))
        for (const string &name : names) m.result_names.push_back(keep(name));
    return {m.parameters.data(), m.parameters.size(), m.result_names.data(), m.result_names.size()};
}

td_plugin_status open_module(td_plugin_host *host, const ts_options *options, ts_module **module,
                             ts_signature *signature) {
    try {
        ts_module &m = *(*module = new ts_module);
        m.host = host;
        m.path = options->path;
        if (options->gpu_id != TD_ON_CPU)
            m.device = c10::Device(c10::kCUDA, static_cast<c10::DeviceIndex>(options->gpu_id));
        at::set_num_threads(static_cast<int>(options->threads));
        c10::GradMode::set_enabled(false);
        m.module = read_module(m);
        if (options->optimize) optimize(m);
        *signature = read_signature(m);
        /* Otherwise it profiles and compiles again during the first requests. Not before now:
         * inlining, and so freezing, goes only one call deep without it. */
        jit::setGraphExecutorOptimize(false);
        return TD_PLUGIN_OK;
    } catch (const std::exception &problem) {
        const string cause = cause_of(problem);
        const bool foreign = cause.find("Unknown builtin op") != string::npos;
        return host->fail(host, status_of(cause, TD_PLUGIN_UNSUPPORTED),
                          "libtorch cannot load %s: %s%s", options->path, cause.c_str(),
                          foreign ? " A model with custom operators needs a Python handler" : "");
    }
}

td_plugin_status run_module(ts_module *module, const td_tensor *const *arguments,
                            const ts_result **results, size_t *count) {
    ts_module &m = *module;
    td_plugin_status failure = TD_PLUGIN_CANNOT_RUN;
    try {
        m.results.clear();
        m.parts.clear();
        const c10::IValue returned =
            m.on_probation ? forward_on_probation(m, arguments) : forward(m, m.module, arguments);
        failure = TD_PLUGIN_FAILED;
        flatten(m, returned, "");
        for (const auto &[name, tensor] : m.parts)
            m.results.push_back({name.c_str(), view_of(name, tensor)});
    } catch (const std::exception &problem) {
        const string cause = cause_of(problem);
        return m.host->fail(m.host, status_of(cause, failure), "%s", cause.c_str());
    }
    *results = m.results.data();
    *count = m.results.size();
    return TD_PLUGIN_OK;
}

void close_module(ts_module *module) {
    delete module;
}

} // namespace

const ts_shim torchd_torchscript_shim = {open_module, run_module, close_module};
