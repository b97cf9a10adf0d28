// Real cuda:0 tensors for torch's CPU build: storages over made-up addresses that nothing may read.
#include <ATen/core/TensorBase.h>
#include <c10/core/impl/DeviceGuardImplInterface.h>

struct _object;
_object* THPVariable_Wrap(const at::TensorBase& tensor);

C10_REGISTER_GUARD_IMPL(CUDA, c10::impl::NoOpDeviceGuardImpl<c10::DeviceType::CUDA>);

extern "C" _object* cuda_tensor(int64_t address, int64_t floats) {
    c10::DataPtr data(reinterpret_cast<void*>(address), c10::Device(c10::DeviceType::CUDA, 0));
    c10::Storage storage(c10::Storage::use_byte_size_t(), 4 * floats, std::move(data));
    auto tensor = at::detail::make_tensor_base<c10::TensorImpl>(
        std::move(storage), c10::DispatchKeySet(c10::DispatchKey::CUDA),
        caffe2::TypeMeta::Make<float>());
    tensor.unsafeGetTensorImpl()->set_sizes_contiguous({floats});
    return THPVariable_Wrap(tensor);
}
