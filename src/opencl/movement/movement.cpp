// Copy, Fill and the views, each as one strided copy.
#include "ops/movement.h"

#include "opencl/movement/strided_copy.h"

namespace tilewise::opencl {
namespace {

void build_copy(Launches& launches, const Request& request) {
  const auto [from, to] = copy_views(request.op, request.input(0), request.output());
  add_copy(launches, {Slot::input(0), from}, {Slot::output(), to});
}

void build_fill(Launches& launches, const Request& request) {
  const ElementBytes value = fill_value(std::get<Fill>(request.op).value, request.output());
  View everywhere{request.output()};
  everywhere.info.strides = Dims::filled(everywhere.info.rank(), 0);
  add_copy(launches, {launches.table(value), everywhere}, {Slot::output(), {request.output()}});
}

}  // namespace

Offers movement_offers(const Gpu& gpu, const Request& request) {
  const Operator& op = request.op;
  if (std::holds_alternative<Copy>(op) || is_view(op)) {
    const Layout output = std::holds_alternative<Reshape>(op) ? Layout::dense() : Layout{};
    return sole_offer(gpu, {"copy", {}, output}, build_copy);
  }
  if (std::holds_alternative<Fill>(op)) return sole_offer(gpu, {"fill"}, build_fill);
  if (std::holds_alternative<Concat>(op)) return concat_offers(gpu, request);
  return std::holds_alternative<Pad>(op) ? pad_offers(gpu, request) : Offers{};
}

}  // namespace tilewise::opencl
