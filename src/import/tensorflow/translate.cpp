#include "import/tensorflow/translate.h"

#include <map>
#include <unordered_set>
#include <utility>

#include "import/foreign.h"
#include "import/tensorflow/attributes.h"
#include "import/tensorflow/converter.h"
#include "ops/control_flow.h"

namespace treadle::core::tensorflow {
namespace {

// Loop bodies and conditions are built more than once, which multiplies when they nest.
constexpr int64_t kMaxConversions = 2'000'000;

// These are no Errors, because an Error in a branch only counts when the branch is taken.
struct UnsupportedOp {
  const SourceNode* node;
};
struct TooMuchWork {};

constexpr int kMaxStandInOutputs = 1024;

Values convert_custom(Builder& b, const OpDef& op, const SourceNode& node, const Values& inputs) {
  return add_custom_node(
      b, op, inputs,
      {[&](const auto& key) { return node.find(key) != nullptr; },
       [&](const auto& key) { return node.flag(key) ? 1 : node.integer(key); },
       [&](const auto& key) { return node.real(key, 0); }, [&](const auto& key) { return node.text(key); },
       [&](const auto& key) { return node.ints(key); }, [&](const auto& key) { return node.reals(key); }});
}

void append(SourceNodes& nodes, const SourceNodes& more) { nodes.insert(nodes.end(), more.begin(), more.end()); }

// The source nodes that become one Loop or one If.
class Groups {
 public:
  explicit Groups(const SourceNodes& needed) {
    std::map<const Context*, SourceNodes> forks;
    for (SourceNode* node : needed) {
      if (node->op == kLoopVariable) variables_[node->context].push_back(node);
      if (node->op == kChoice) forks[node->branches[0]].push_back(node);
    }
    for (const auto& [context, choices] : forks) group(choices);
  }

  const SourceNodes& variables(const SourceNode& exit) const { return variables_.at(exit.inputs[0].node->context); }
  const SourceNodes& choices(const SourceNode& choice) const { return members_.at(leader(&choice)); }

  // What the roots need from `context` and those around it.
  SourceNodes needs_from(const Context* context, const SourceNodes& roots) const {
    const auto is_inside = [&](const SourceNode* node) { return node->context->depth > context->depth; };
    SourceNodes nodes =
        reachable(roots, [&](SourceNode& node) { return is_inside(&node) ? reads(node) : SourceNodes(); });
    std::erase_if(nodes, is_inside);
    return nodes;
  }

  SourceNodes reads(const SourceNode& node) const {
    SourceNodes nodes = nodes_of(node.inputs);
    if (node.op == kLoopExit) append(nodes, variables(node));
    return nodes;
  }

 private:
  const SourceNode* leader(const SourceNode* choice) const {
    while (leaders_.at(choice) != choice) choice = leaders_.at(choice);
    return choice;
  }

  // Choices on one selector may follow one another, so only those whose branches share work are built together.
  void group(const SourceNodes& choices) {
    std::unordered_map<const SourceNode*, const SourceNode*> first_reader;
    for (SourceNode* choice : choices) {
      leaders_[choice] = choice;
      reachable(nodes_of(choice->inputs), [&](SourceNode& node) {
        if (node.context->depth <= choice->context->depth) return SourceNodes();
        const auto [reader, is_new] = first_reader.emplace(&node, choice);
        if (is_new) return reads(node);
        leaders_[leader(choice)] = leader(reader->second);
        return SourceNodes();
      });
    }
    for (SourceNode* choice : choices) members_[leader(choice)].push_back(choice);
  }

  std::map<const Context*, SourceNodes> variables_;
  std::unordered_map<const SourceNode*, const SourceNode*> leaders_;
  std::unordered_map<const SourceNode*, SourceNodes> members_;
};

class Translator {
 public:
  bool is_tolerant = false;

  Translator(Builder& builder, const Context* root, const SourceNodes& needed, NodeValues given)
      : groups_(needed), top_(*this, root, builder) {
    top_.values = std::move(given);
  }

  Values evaluate(const Edges& edges) {
    Values values;
    for (const Edge& edge : edges) values.push_back(evaluate(edge));
    return values;
  }

 private:
  // While it lives, the nodes of a context are built with its builder.
  struct Scope {
    Scope(Translator& translator, const Context* context, Builder& builder)
        : builder(builder), active_(translator.scopes_[context]), outer_(std::exchange(active_, this)) {}
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;
    ~Scope() { active_ = outer_; }

    Builder& builder;
    NodeValues values;

   private:
    Scope*& active_;
    Scope* outer_;
  };

  Scope& scope_of(const SourceNode& node) {
    Scope* scope = scopes_[node.context];
    require(scope != nullptr, "{} is read outside the loop or branch that it lies in", node.name);
    return *scope;
  }

  bool is_built(const SourceNode* node) { return scope_of(*node).values.contains(node); }

  Value* evaluate(Edge edge) {
    build_with_needs(edge.node);
    const Values& values = scope_of(*edge.node).values.at(edge.node);
    require(edge.index < std::ssize(values), "{} ({}): its output {} is not supported", edge.node->name, edge.node->op,
            edge.index);
    return values[edge.index];
  }

  // Recurses only into loops and branches, never along the graph.
  void build_with_needs(SourceNode* root) {
    SourceNodes stack{root};
    std::unordered_set<const SourceNode*> waiting;
    while (!stack.empty()) {
      SourceNode* node = stack.back();
      if (is_built(node)) {
        stack.pop_back();
        continue;
      }
      SourceNodes missing = needs(*node);
      std::erase_if(missing, [&](const SourceNode* other) { return is_built(other); });
      if (missing.empty()) build(*node);
      waiting.insert(node);
      for (auto other = missing.rbegin(); other != missing.rend(); ++other) {
        require(!waiting.contains(*other), "{} depends on itself through a loop or a branch", (*other)->name);
        stack.push_back(*other);
      }
    }
  }

  SourceNodes needs(const SourceNode& node) {
    if (node.op == kLoopExit) return groups_.needs_from(node.context, groups_.reads(node));
    if (node.op != kChoice) return nodes_of(node.inputs);
    if (!is_built(node.inputs[0].node)) return {node.inputs[0].node};
    const std::optional<size_t> taken = known_side(node);
    SourceNodes roots;
    for (size_t side = 0; side < node.branches.size(); ++side)
      if (!taken || side == *taken) append(roots, nodes_of(side_results(node, side)));
    return groups_.needs_from(node.context, roots);
  }

  void build(const SourceNode& node) {
    if (++conversions_ > kMaxConversions) throw TooMuchWork();
    Scope& scope = scope_of(node);
    scope.builder.sources = {node.name};
    if (node.op == kLoopExit)
      build_exit(node, scope);
    else if (node.op == kChoice)
      build_choices(node, scope);
    else
      scope.values[&node] = convert(node, scope.builder);
  }

  Values convert(const SourceNode& node, Builder& builder) {
    const Converter* converter = find_converter(node.op);
    const OpDef* custom = find_custom_op(node.op);
    if (!converter && !custom && !is_tolerant) throw UnsupportedOp{&node};
    const std::function<Value*(Edge)> value_of = [&](Edge edge) { return builder.capture(evaluate(edge)); };
    Values inputs, values;
    for (const Edge& input : node.inputs) inputs.push_back(evaluate(input));
    try {
      Call call(builder, node, value_of);
      require(converter || custom, "the op is not supported");
      if (!custom) require_known_attributes(node);
      if (custom)
        values = convert_custom(builder, *custom, node, inputs);
      else
        values = converter->one ? Values{converter->one(call)} : converter->many(call);
    } catch (const Error& error) {
      if (!is_tolerant && std::string_view(error.what()).starts_with(node.name + " (")) throw;
      if (!is_tolerant) fail("{} ({}): {}", node.name, node.op, error.what());
      int outputs = 1;
      for (const Use& use : node.uses) outputs = std::max(outputs, std::min(use.output + 1, kMaxStandInOutputs));
      values = add_stand_in(builder, node.op, converter, inputs, outputs);
    }
    for (size_t i = 0; i < values.size(); ++i)
      if (values[i]->name.empty()) values[i]->name = i == 0 ? node.name : fmt::format("{}:{}", node.name, i);
    return values;
  }

  // The edges' values in an iteration of the loop whose variables have these values.
  Values evaluate_iteration(const SourceNodes& variables, Builder& builder, const Values& state, const Edges& edges) {
    Scope iteration(*this, variables[0]->context, builder);
    for (size_t i = 0; i < variables.size(); ++i) iteration.values[variables[i]] = {state[i]};
    return evaluate(edges);
  }

  // Builds the whole loop, for every exit at once.
  void build_exit(const SourceNode& exit, Scope& scope) {
    const SourceNodes& variables = groups_.variables(exit);
    const auto condition = [&](Builder& builder, const Values& state) {
      return cast(builder, evaluate_iteration(variables, builder, state, {exit.inputs[1]})[0], DType::boolean);
    };
    LoopPorts ports;
    Edges next;
    for (const SourceNode* variable : variables) {
      ports.carried.push_back(evaluate(variable->inputs[0]));
      next.push_back(variable->inputs[1]);
    }
    ports.condition = condition(scope.builder, ports.carried);
    scope.builder.sources = {exit.name};
    const Node& loop = build_loop(scope.builder, ports, [&](Builder& body, const LoopArguments& arguments) {
      LoopResults results;
      results.carried = evaluate_iteration(variables, body, arguments.carried, next);
      results.condition = condition(body, results.carried);
      return results;
    });
    for (size_t i = 0; i < variables.size(); ++i)
      for (const auto& [user, output] : variables[i]->uses)
        if (user->op == kLoopExit && user->inputs[0].node == variables[i]) scope.values[user] = {loop.output(i)};
  }

  Edges side_results(const SourceNode& choice, size_t side) const {
    Edges edges;
    for (const SourceNode* member : groups_.choices(choice)) edges.push_back(member->inputs[1 + side]);
    return edges;
  }

  // An index out of range takes the last side.
  std::optional<size_t> known_side(const SourceNode& choice) {
    const Tensor* selector = evaluate(choice.inputs[0])->constant();
    if (!selector || selector->count() != 1) return std::nullopt;
    if (is_float(selector->dtype)) return selector->get(0) != 0 ? choice.branches.size() - 1 : 0;
    return std::min(static_cast<size_t>(selector->get_int(0)), choice.branches.size() - 1);
  }

  void build_choices(const SourceNode& choice, Scope& scope) {
    const std::optional<size_t> taken = known_side(choice);
    const Values results = taken ? build_sides(choice, scope.builder, *taken, *taken + 1)
                                 : build_sides(choice, scope.builder, 0, choice.branches.size());
    const SourceNodes& members = groups_.choices(choice);
    for (size_t i = 0; i < members.size(); ++i) scope.values[members[i]] = {results[i]};
  }

  // Chooses among sides [first, last) by halving.
  Values build_sides(const SourceNode& choice, Builder& builder, size_t first, size_t last) {
    if (last - first == 1) {
      const Scope side(*this, choice.branches[first], builder);
      return evaluate(side_results(choice, first));
    }
    builder.sources = {choice.name};
    const size_t middle = (first + last) / 2;
    Value* selector = evaluate(choice.inputs[0]);
    Value* is_upper = cast(builder, selector, DType::boolean);
    if (choice.branches.size() > 2) {
      Value* is_negative = builder.op("Less", {selector, scalar_like(builder, selector, 0)});
      Value* bound = scalar_like(builder, selector, static_cast<double>(middle));
      is_upper = builder.op("Or", {is_negative, builder.op("LessOrEqual", {bound, selector})});
    }
    return build_if(
        builder, is_upper, [&](Builder& upper) { return build_sides(choice, upper, middle, last); },
        [&](Builder& lower) { return build_sides(choice, lower, first, middle); });
  }

  Groups groups_;
  std::map<const Context*, Scope*> scopes_;
  Scope top_;
  int64_t conversions_ = 0;
};

}  // namespace

Values translate(Builder& builder, const SourceNodes& needed, const Edges& outputs, const NodeValues& given,
                 bool is_tolerant) {
  try {
    Translator translator(builder, outputs.at(0).node->context, needed, given);
    translator.is_tolerant = is_tolerant;
    return translator.evaluate(outputs);
  } catch (const UnsupportedOp& unsupported) {
    fail("{}: the op {} is not supported", unsupported.node->name, unsupported.node->op);
  } catch (const TooMuchWork&) {
    fail("the graph is too large: its loops and branches unfold to more than {} nodes", kMaxConversions);
  }
}

}  // namespace treadle::core::tensorflow
