// An OpenCL context on one device, with what is costly to make there: programs, queues and buffers.
// All who open a device share one, and so can use each other's tensors.
#pragma once

#include <list>

#include "opencl/driver/queue.h"

namespace tilewise::opencl {

/// It is thread-safe. Buffers and queues that are on loan keep it alive.
class Context : public std::enable_shared_from_this<Context> {
 public:
  static std::shared_ptr<Context> of_device(cl_device_id device);
  /// The caller's context and device. All work goes onto that queue.
  static std::shared_ptr<Context> of_queue(cl_command_queue queue);

  Context(cl_device_id device, Handle<cl_context> handle, Handle<cl_command_queue> callers_queue);

  cl_context handle() const { return handle_.get(); }
  const Hardware& hardware() const { return hardware_; }
  const CompiledProgram& program(const KernelSpec& spec, const CompileObserver& observer) {
    return programs_.get(spec, observer);
  }

  // As the members of Accelerator.
  std::shared_ptr<Queue> queue(bool timed = false);
  /// If the device is full, it frees the spares and tries once more before it throws.
  std::shared_ptr<const Buffer> allocate(int64_t bytes);
  std::shared_ptr<const Buffer> borrow(cl_mem memory, int64_t begin, int64_t end);
  bool can_use(const Buffer& buffer) const;

  /// Throws if the device cannot have that new buffer. A driver may otherwise put off finding or
  /// pinning the memory until a kernel needs it, and then fail every run.
  void make_resident(cl_mem memory, cl_mem_migration_flags flags, std::string_view action);

  /// A buffer that holds these bytes. It is shared with all who ask for the same while it lives.
  std::shared_ptr<const Buffer> table(std::span<const std::byte> contents);

  /// Gives the driver back the buffers, kernel objects and command buffers that are kept for reuse.
  void release_spares();

 private:
  class PooledBuffer;
  struct Spare {
    Handle<cl_mem> memory;
    int64_t bytes;
    uint64_t serial;
  };

  Handle<cl_command_queue> new_queue(bool timed) const;
  Handle<cl_mem> new_buffer(int64_t bytes);
  std::optional<Spare> take_spare(int64_t bytes);
  void keep(Spare spare);

  Hardware hardware_;
  Handle<cl_context> handle_;
  Handle<cl_command_queue> callers_queue_;
  ProgramCache programs_;
  std::mutex mutex_;
  std::list<Queue> idle_queues_;
  std::list<Queue> lent_queues_;
  std::vector<Spare> spares_;  // the most recent first
  /// How often buffers have gone back to the driver. A queue that was on loan meanwhile drops its
  /// command buffers when it returns.
  uint64_t releases_ = 0;
  std::unordered_map<std::string, std::weak_ptr<const Buffer>> tables_;
  size_t next_sweep_ = 0;  // a number of tables
};

}  // namespace tilewise::opencl
