#include "opencl/driver/context.h"

#include <algorithm>
#include <bit>

#include "core/arithmetic.h"
#include "core/fail.h"
#include "opencl/driver/device_buffer.h"

namespace tilewise::opencl {
namespace {

constexpr size_t most_spares = 32;

std::mutex contexts_mutex;

/// No static destructor may call OpenCL, so this is never destroyed.
struct OpenContexts {
  /// Kept for the life of the process: a driver takes some tenths of a second to open one.
  std::map<cl_device_id, std::shared_ptr<Context>> of_devices;
  /// Kept only while in use, since each holds on to objects of the caller's.
  std::map<cl_command_queue, std::weak_ptr<Context>> of_queues;
};

OpenContexts& open_contexts() {
  static auto* const contexts = new OpenContexts;
  return *contexts;
}

/// Buffers come in few sizes, so that the inputs and outputs of a new shape find spares.
int64_t size_class_of(int64_t bytes) {
  constexpr int64_t smallest = 4 << 10;
  constexpr int64_t small = 64 << 10;
  const auto power = static_cast<int64_t>(std::bit_ceil<uint64_t>(std::max(bytes, smallest)));
  return power <= small ? power : round_up(bytes, power / 16);
}

Handle<cl_command_queue> retained(cl_command_queue queue) {
  check(api().clRetainCommandQueue(queue), "use the queue");
  return Handle<cl_command_queue>(queue);
}

}  // namespace

class Context::PooledBuffer final : public DeviceBuffer {
 public:
  PooledBuffer(std::shared_ptr<Context> context, Spare spare)
      : DeviceBuffer(std::move(context), std::move(spare.memory), spare.serial),
        bytes_(spare.bytes) {}
  PooledBuffer(const PooledBuffer&) = delete;
  PooledBuffer& operator=(const PooledBuffer&) = delete;
  ~PooledBuffer() override {
    if (may_release()) context().keep({take_memory(), bytes_, serial_of(this)});
  }

  bool is_pooled() const override { return true; }

 private:
  int64_t bytes_;
};

std::shared_ptr<Context> Context::of_device(cl_device_id device) {
  const auto lock = lock_unless_forked(contexts_mutex);
  std::shared_ptr<Context>& context = open_contexts().of_devices[device];
  if (context) return context;
  const auto platform = query<cl_platform_id>(api().clGetDeviceInfo, device, CL_DEVICE_PLATFORM);
  const cl_context_properties properties[] = {CL_CONTEXT_PLATFORM,
                                              reinterpret_cast<cl_context_properties>(platform), 0};
  auto handle =
      create("open the device", api().clCreateContext, properties, 1, &device, nullptr, nullptr);
  return context = std::make_shared<Context>(device, std::move(handle), nullptr);
}

std::shared_ptr<Context> Context::of_queue(cl_command_queue queue) {
  const auto lock = lock_unless_forked(contexts_mutex);
  auto& contexts = open_contexts().of_queues;
  std::erase_if(contexts, [](const auto& entry) { return entry.second.expired(); });
  if (std::shared_ptr<Context> context = contexts[queue].lock()) return context;

  const auto ask = api().clGetCommandQueueInfo;
  const auto properties = query<cl_command_queue_properties>(ask, queue, CL_QUEUE_PROPERTIES);
  require((properties & CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE) == 0,
          "the OpenCL queue must be an in-order one");
  const auto device = query<cl_device_id>(ask, queue, CL_QUEUE_DEVICE);
  const auto callers = query<cl_context>(ask, queue, CL_QUEUE_CONTEXT);
  check(api().clRetainContext(callers), "use the queue's context");
  Handle<cl_context> handle(callers);
  auto context = std::make_shared<Context>(device, std::move(handle), retained(queue));
  contexts[queue] = context;
  return context;
}

Context::Context(cl_device_id device, Handle<cl_context> handle,
                 Handle<cl_command_queue> callers_queue)
    : hardware_(device),
      handle_(std::move(handle)),
      callers_queue_(std::move(callers_queue)),
      programs_(handle_.get(), hardware_) {
  spares_.reserve(most_spares + 1);  // a destructor adds to them, and must not run out of memory
}

Handle<cl_command_queue> Context::new_queue(bool timed) const {
  if (callers_queue_ && !timed) return retained(callers_queue_.get());
  return create("make a queue", api().clCreateCommandQueue, handle(), hardware_.device,
                timed ? CL_QUEUE_PROFILING_ENABLE : 0);
}

std::shared_ptr<Queue> Context::queue(bool timed) {
  // The caller's queue may keep no times. One that does must still come after all that is on it.
  if (callers_queue_ && timed) check(api().clFinish(callers_queue_.get()), "finish the queue");

  auto lock = lock_unless_forked(mutex_);
  auto lent = std::find_if(idle_queues_.begin(), idle_queues_.end(),
                           [&](const Queue& idle) { return idle.is_timed() == timed; });
  if (lent == idle_queues_.end()) lent = idle_queues_.emplace(lent, new_queue(timed), timed);
  lent_queues_.splice(lent_queues_.end(), idle_queues_, lent);
  const uint64_t releases = releases_;
  lock.unlock();
  return {&*lent, [self = shared_from_this(), lent, releases](Queue* returned) {
            returned->reset();
            const std::lock_guard returning(self->mutex_);
            if (self->releases_ != releases) returned->release_command_buffers();
            self->idle_queues_.splice(self->idle_queues_.begin(), self->lent_queues_, lent);
          }};
}

std::shared_ptr<const Buffer> Context::allocate(int64_t bytes) {
  bytes = std::max(bytes, std::min(size_class_of(bytes), hardware_.limits.allocation));
  std::optional<Spare> spare = take_spare(bytes);
  try {
    if (!spare) spare = {new_buffer(bytes), bytes, DeviceBuffer::new_serial()};
  } catch (const Error&) {
    release_spares();
    spare = {new_buffer(bytes), bytes, DeviceBuffer::new_serial()};
  }
  return std::make_shared<PooledBuffer>(shared_from_this(), std::move(*spare));
}

Handle<cl_mem> Context::new_buffer(int64_t bytes) {
  const std::string action = formatted("allocate {} bytes", bytes);
  Handle<cl_mem> memory =
      create(action, api().clCreateBuffer, handle(), CL_MEM_READ_WRITE, bytes, nullptr);
  make_resident(memory.get(), CL_MIGRATE_MEM_OBJECT_CONTENT_UNDEFINED, action);
  return memory;
}

void Context::make_resident(cl_mem memory, cl_mem_migration_flags flags, std::string_view action) {
  const std::shared_ptr<Queue> lent = queue();
  check(api().clEnqueueMigrateMemObjects(lent->handle(), 1, &memory, flags, 0, nullptr, nullptr),
        action);
  check(api().clFinish(lent->handle()), action);
}

std::optional<Context::Spare> Context::take_spare(int64_t bytes) {
  const auto lock = lock_unless_forked(mutex_);
  const auto found = std::find_if(spares_.begin(), spares_.end(),
                                  [&](const Spare& each) { return each.bytes == bytes; });
  if (found == spares_.end()) return std::nullopt;
  Spare spare = std::move(*found);
  spares_.erase(found);
  return spare;
}

/// Every run allocates its outputs, and a driver takes longer over that than over a small network.
void Context::keep(Spare spare) {
  const int64_t most_bytes = hardware_.memory / 32;
  const std::lock_guard lock(mutex_);
  const size_t count = spares_.size() + 1;
  if (spare.bytes <= most_bytes) spares_.insert(spares_.begin(), std::move(spare));
  int64_t bytes = 0;
  for (const Spare& each : spares_) bytes += each.bytes;
  while (spares_.size() > most_spares || bytes > most_bytes) {
    bytes -= spares_.back().bytes;
    spares_.pop_back();
  }
  if (spares_.size() == count) return;
  ++releases_;
  // Or a command buffer might keep the driver from freeing the memory.
  for (Queue& idle : idle_queues_) idle.release_command_buffers();
}

void Context::release_spares() {
  if (!may_release()) return;
  const std::lock_guard lock(mutex_);
  spares_.clear();
  ++releases_;
  for (Queue& idle : idle_queues_) {
    idle.release_command_buffers();
    idle.release_kernels();
  }
}

std::shared_ptr<const Buffer> Context::borrow(cl_mem memory, int64_t begin, int64_t end) {
  require(memory != nullptr, "cannot borrow a null buffer");
  const auto ask = api().clGetMemObjectInfo;
  require(query<cl_mem_object_type>(ask, memory, CL_MEM_TYPE) == CL_MEM_OBJECT_BUFFER,
          "only a buffer can be borrowed, not an image");
  require(query<cl_context>(ask, memory, CL_MEM_CONTEXT) == handle(),
          "the buffer belongs to another context: open the device with a queue of that one");
  const auto size = static_cast<int64_t>(query<size_t>(ask, memory, CL_MEM_SIZE));
  require(begin >= 0 && end <= size, "the tensor spans the bytes {} to {}, but the buffer has {}",
          begin, end, size);
  check(api().clRetainMemObject(memory), "use the buffer");
  return std::make_shared<DeviceBuffer>(shared_from_this(), Handle<cl_mem>(memory),
                                        DeviceBuffer::new_serial());
}

std::shared_ptr<const Buffer> Context::table(std::span<const std::byte> contents) {
  std::string key(reinterpret_cast<const char*>(contents.data()), contents.size());
  auto lock = lock_unless_forked(mutex_);
  if (std::shared_ptr<const Buffer> shared = tables_[key].lock()) return shared;
  lock.unlock();
  std::shared_ptr<const Buffer> buffer = allocate(std::ssize(contents));
  buffer->write(0, contents);
  const std::lock_guard relock(mutex_);
  if (tables_.size() >= next_sweep_) {
    std::erase_if(tables_, [](const auto& entry) { return entry.second.expired(); });
    next_sweep_ = 2 * tables_.size() + 16;
  }
  tables_[std::move(key)] = buffer;
  return buffer;
}

bool Context::can_use(const Buffer& buffer) const {
  const auto* memory = dynamic_cast<const DeviceBuffer*>(&buffer);
  return memory != nullptr && memory->context().handle() == handle();
}

}  // namespace tilewise::opencl
