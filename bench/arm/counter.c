// A plugin for QEMU 10 that counts the guest's instructions. It prints the count since the last one
// when the guest calls getpgid(MARK), and when the guest exits.
#include <inttypes.h>
#include <stdio.h>

// The part of QEMU's plugin interface that is used here. Its packages have no header.
typedef struct {
  void* scoreboard;
  size_t offset;
} Total;
void* qemu_plugin_scoreboard_new(size_t entry_size);
uint64_t qemu_plugin_u64_sum(Total total);
size_t qemu_plugin_tb_n_insns(const void* block);
void qemu_plugin_register_vcpu_tb_exec_inline_per_vcpu(void* block, int operation, Total total,
                                                       uint64_t operand);
void qemu_plugin_register_vcpu_tb_trans_cb(uint64_t plugin, void (*)(uint64_t, void*));
void qemu_plugin_register_vcpu_syscall_cb(uint64_t plugin,
                                          void (*)(uint64_t, unsigned, int64_t, uint64_t));
void qemu_plugin_register_atexit_cb(uint64_t plugin, void (*)(uint64_t, void*), void* data);

enum { INLINE_ADD = 0, AARCH64_GETPGID = 155, MARK = 0x7ffffff0 };

int qemu_plugin_version = 4;
static Total executed;

static void print_count(uint64_t plugin, void* data) {
  static uint64_t printed;
  const uint64_t count = qemu_plugin_u64_sum(executed) - printed;
  printed += count;
  fprintf(stderr, "instructions: %" PRIu64 "\n", count);
}

static void instrument(uint64_t plugin, void* block) {
  qemu_plugin_register_vcpu_tb_exec_inline_per_vcpu(block, INLINE_ADD, executed,
                                                    qemu_plugin_tb_n_insns(block));
}

static void watch_for_mark(uint64_t plugin, unsigned cpu, int64_t call, uint64_t argument) {
  if (call == AARCH64_GETPGID && argument == MARK) print_count(plugin, NULL);
}

int qemu_plugin_install(uint64_t plugin, const void* info, int argc, char** argv) {
  executed.scoreboard = qemu_plugin_scoreboard_new(sizeof(uint64_t));
  qemu_plugin_register_vcpu_tb_trans_cb(plugin, instrument);
  qemu_plugin_register_vcpu_syscall_cb(plugin, watch_for_mark);
  qemu_plugin_register_atexit_cb(plugin, print_count, NULL);
  return 0;
}
