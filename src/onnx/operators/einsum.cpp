// Einsum, as a series of matrix products of two operands each.
#include <algorithm>
#include <map>
#include <string>

#include "core/arithmetic.h"
#include "core/fail.h"
#include "onnx/operators/operators.h"

namespace tilewise::onnx {
namespace {

/// Choosing their order takes time with the square of their number.
constexpr size_t most_operands = 64;

/// A character for each axis. Until the ranks are known, one dot stands for an ellipsis.
using Labels = std::string;

/// For the axes of an ellipsis, which are matched from the last.
constexpr std::string_view digits = "01234567";
static_assert(digits.size() == max_rank);

bool has(std::string_view labels, char label) { return labels.find(label) != Labels::npos; }

Labels shared(Labels labels, const Labels& others) {
  std::erase_if(labels, [&](char label) { return !has(others, label); });
  return labels;
}

Labels without(Labels labels, const Labels& others) {
  std::erase_if(labels, [&](char label) { return has(others, label); });
  return labels;
}

Labels parse_labels(Labels text) {
  const size_t dots = text.find("...");
  Labels letters = text;
  if (dots != Labels::npos) letters.erase(dots, 3);
  for (const char c : letters) {
    require((c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z'),
            "\"{}\" in the equation must be letters, with at most one ellipsis", text);
  }
  require(letters.size() <= max_rank, "\"{}\" has more than {} axes", text, max_rank);
  return dots == Labels::npos ? text : text.erase(dots, 2);
}

struct Equation {
  explicit Equation(std::string text) {
    std::erase(text, ' ');
    const size_t arrow = std::min(text.find("->"), text.size());
    std::map<char, int> uses;
    for (size_t start = 0; start <= arrow;) {
      const size_t end = std::min(text.find(',', start), arrow);
      inputs.push_back(parse_labels(text.substr(start, end - start)));
      for (const char label : inputs.back()) ++uses[label];
      start = end + 1;
    }
    if (arrow == text.size()) {
      for (const auto& [label, count] : uses) {
        if (label == '.' || count == 1) output += label;
      }
      return;
    }
    output = parse_labels(text.substr(arrow + 2));
    for (const char label : output) {
      require(label == '.' || uses.contains(label), "no input has the output's label {}", label);
      require(output.find(label) == output.rfind(label), "the output has the label {} twice",
              label);
    }
  }

  std::vector<Labels> inputs;
  Labels output;
};

Labels with_ellipsis_of(Labels labels, size_t axes) {
  const size_t dot = labels.find('.');
  return dot == Labels::npos ? labels : labels.replace(dot, 1, digits.substr(digits.size() - axes));
}

struct Operand {
  int axis_of(char label) const { return static_cast<int>(labels.find(label)); }

  Dims sizes(const Labels& some) const {
    Dims result;
    for (const char label : some) result.push_back(term.size(axis_of(label)));
    return result;
  }
  int64_t elements(const Labels& some) const { return TensorInfo{.shape = sizes(some)}.elements(); }

  Dims axes(const Labels& some) const {
    Dims result;
    for (const char label : some) result.push_back(axis_of(label));
    return result;
  }

  /// With its axes in that order, and an axis of size 1 for each label that it lacks.
  Term arranged(const Labels& order) const {
    Dims shape;
    for (const char label : order) shape.push_back(has(labels, label) ? elements({label}) : 1);
    return term.transpose(axes(shared(order, labels))).reshape(shape);
  }

  Term matrices(const Labels& batch, const Labels& rows, const Labels& columns) const {
    Dims shape = sizes(batch);
    shape.push_back(elements(rows));
    shape.push_back(elements(columns));
    return term.transpose(axes(batch + rows + columns)).reshape(shape);
  }

  Term term;
  Labels labels;
};

/// Each pair of axes with one label becomes its diagonal.
Operand without_repeats(Operand x) {
  for (int second = 1; second < x.term.rank(); ++second) {
    const char label = x.labels[second];
    const int first = x.axis_of(label);
    if (first == second) continue;
    const int64_t size = x.term.size(first);
    require(size == x.term.size(second), "the label {} is for axes of both {} and {} elements",
            label, size, x.term.size(second));
    Dims order;
    Dims shape;
    Labels labels;
    for (int axis = 0; axis < x.term.rank(); ++axis) {
      if (axis == first || axis == second) continue;
      order.push_back(axis);
      shape.push_back(x.term.size(axis));
      labels += x.labels[axis];
    }
    order.push_back(first);
    order.push_back(second);
    shape.push_back(checked_multiply(size, size));
    const Term diagonal = x.term.transpose(order).reshape(shape).slice(-1, 0, INT64_MAX, size + 1);
    return without_repeats({diagonal, labels + label});
  }
  return x;
}

/// To lack an axis is to broadcast along it, so from here on a label has one size.
Operand without_unit_axes(const Operand& x) {
  Labels labels = x.labels;
  std::erase_if(labels, [&](char label) { return x.elements({label}) == 1; });
  return {x.term.reshape(x.sizes(labels)), labels};
}

Operand summed_but_for(const Operand& x, const Labels& needed) {
  const Labels summed = without(x.labels, needed);
  if (summed.empty()) return x;
  return {x.term.then(Reduce{Reduce::Function::sum, x.axes(summed)}), shared(x.labels, needed)};
}

/// The product, summed over the labels that are not needed afterwards.
Operand contract(Operand a, Operand b, const Labels& needed) {
  a = summed_but_for(a, needed + b.labels);
  b = summed_but_for(b, needed + a.labels);
  if (a.term.is_constant() && !b.term.is_constant()) std::swap(a, b);  // b is packed only once
  const Labels batch = shared(shared(a.labels, b.labels), needed);
  const Labels inner = without(a.labels, needed);
  const Labels rows = without(a.labels, b.labels);
  const Labels columns = without(b.labels, a.labels);
  if (inner.empty()) {
    const Labels labels = a.labels + columns;
    return {a.arranged(labels) * b.arranged(labels), labels};
  }
  Dims shape = a.sizes(batch + rows);
  for (const int64_t size : b.sizes(columns)) shape.push_back(size);
  const Term left = a.matrices(batch, rows, inner);
  return {matmul(left, b.matrices(batch, inner, columns)).reshape(shape), batch + rows + columns};
}

/// Starts with the first, and always takes next the operand that shares most with what it has.
/// That puts off outer products, which are what makes an intermediate large.
Operand contract_all(std::vector<Operand> operands, const Labels& output) {
  Operand result = operands.front();
  operands.erase(operands.begin());
  while (!operands.empty()) {
    const auto overlap = [&](const Operand& x) {
      return x.elements(shared(x.labels, result.labels));
    };
    const auto best = std::max_element(
        operands.begin(), operands.end(),
        [&](const Operand& a, const Operand& b) { return overlap(a) < overlap(b); });
    const Operand next = *best;
    operands.erase(best);
    Labels needed = output;
    for (const Operand& later : operands) needed += without(later.labels, needed);
    result = contract(result, next, needed);
  }
  return summed_but_for(result, output);
}

Lowering einsum(NodeReader& node) {
  const std::optional<std::string_view> text = node.find<std::string_view>("equation");
  if (!text) fail("the attribute \"equation\" is missing");
  const Equation equation{std::string(*text)};
  return [=](Tracer& t) {
    require(equation.inputs.size() == t.input_count(), "the equation is for {} inputs, not {}",
            equation.inputs.size(), t.input_count());
    std::vector<Operand> operands;
    std::map<char, int64_t> sizes;
    int longest_ellipsis = 0;
    for (size_t i = 0; i < t.input_count(); ++i) {
      const Term x = t.input(i);
      const int letters = static_cast<int>(without(equation.inputs[i], ".").size());
      require(has(equation.inputs[i], '.') ? x.rank() >= letters : x.rank() == letters,
              "input {} is {}, but the equation names {} axes", i, x.info(), letters);
      longest_ellipsis = std::max(longest_ellipsis, x.rank() - letters);
      const Labels labels = with_ellipsis_of(equation.inputs[i], x.rank() - letters);
      operands.push_back(without_unit_axes(without_repeats({x, labels})));
      for (const char label : operands.back().labels) {
        const int64_t size = operands.back().elements({label});
        const int64_t earlier = sizes.emplace(label, size).first->second;
        require(earlier == size,
                "input {} is {}, but an earlier one has {} elements where it has {}", i, x.info(),
                earlier, size);
      }
    }
    const Labels output = with_ellipsis_of(equation.output, longest_ellipsis);
    return contract_all(std::move(operands), output).arranged(output);
  };
}

}  // namespace

OperatorTable einsum_operators() {
  static constexpr OperatorRow rows[] = {
      {"Einsum", 1, most_operands, einsum},
  };
  return rows;
}

}  // namespace tilewise::onnx
