#include <cstring>

#include "api/access.h"
#include "base/npy.h"

namespace treadle {

using api::require;

Tensor::Tensor(DType dtype, Shape shape) : Tensor(api::to_public(core::Tensor(dtype, core::Shape(shape)))) {}

Tensor::Tensor(DType dtype, Shape shape, const void* values, size_t count)
    : Tensor(api::to_public(core::Tensor::from_bytes(dtype, core::Shape(shape), values, count * size_of(dtype)))) {}

Tensor Tensor::borrow(DType dtype, Shape shape, void* data, Place place, std::shared_ptr<const void> owner) {
  require(core::checked_bytes(dtype, core::Shape(shape)) == 0 || data, "a tensor of the shape {} has no data", shape);
  Tensor tensor;
  tensor.dtype_ = dtype;
  tensor.place_ = place;
  tensor.shape_ = std::move(shape);
  tensor.data_ = data;
  tensor.owner_ = std::move(owner);
  return tensor;
}

int64_t Tensor::count() const { return core::Shape(shape_).count(); }

void Tensor::expect(DType dtype) const {
  require(dtype == dtype_, "expected a tensor of {}, found {}", dtype, api::host_view(*this));
}

Tensor Tensor::copy() const { return api::to_public(core::Tensor::copy_of(api::host_view(*this))); }

Tensor read_npy(const std::string& path) { return api::to_public(core::read_npy(path)); }

void write_npy(const std::string& path, const Tensor& tensor) { core::write_npy(path, api::host_view(tensor)); }

namespace api {

void Access::point(Tensor& tensor, const core::PlacedView& view, const void* holder) {
  tensor.dtype_ = view.dtype;
  tensor.place_ = view.on_device ? Place::gpu : Place::host;
  tensor.shape_.assign(view.shape.begin(), view.shape.end());
  tensor.data_ = view.data;
  tensor.owner_ = {std::shared_ptr<const void>(), holder};  // a mark, which owns nothing
}

Tensor to_public(const core::Tensor& tensor) {
  return Tensor::borrow(tensor.dtype, {tensor.shape.begin(), tensor.shape.end()}, tensor.data, Place::host,
                        std::make_shared<core::Tensor>(tensor));
}

core::View host_view(const Tensor& tensor) {
  const core::PlacedView view = Access::view(tensor);
  require(!view.on_device, "expected a tensor on the host, found one on the GPU; Engine::copy_to brings it back");
  return view;
}

}  // namespace api
}  // namespace treadle
