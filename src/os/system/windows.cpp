#include <windows.h>

#include <algorithm>
#include <random>
#include <system_error>

#include "os/system.h"

namespace tilewise::os {
namespace {

constexpr DWORD share_everything = FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE;
constexpr int cores_in_group = 64;

SRWLOCK waiters_lock = SRWLOCK_INIT;
CONDITION_VARIABLE some_word_changed = CONDITION_VARIABLE_INIT;

HANDLE as_handle(intptr_t handle) { return reinterpret_cast<HANDLE>(handle); }

/// Closes a handle with its last owner.
std::shared_ptr<void> owned(HANDLE handle) {
  if (handle == nullptr || handle == INVALID_HANDLE_VALUE) return nullptr;
  return {handle, CloseHandle};
}

/// FILE_FLAG_BACKUP_SEMANTICS lets it open a folder too.
HANDLE open_existing(const std::filesystem::path& path, DWORD access) {
  return CreateFileW(path.c_str(), access, share_everything, nullptr, OPEN_EXISTING,
                     FILE_FLAG_BACKUP_SEMANTICS, nullptr);
}

uint64_t joined(DWORD high, DWORD low) { return uint64_t{high} << 32 | low; }

/// Calls one of the functions that fill a buffer with text, or else return the size that they need.
/// The text is empty on failure.
template <typename Get>
std::wstring text_from(const Get& get) {
  for (std::wstring text(MAX_PATH, L'\0');;) {
    const DWORD length = get(text.data(), static_cast<DWORD>(text.size()));
    const bool fitted = length < text.size();
    text.resize(length + (fitted ? 0 : 1));
    if (fitted) return text;
  }
}

}  // namespace

std::string last_error() {
  // The portable wording, where there is one. Windows' own is in the user's code page.
  const auto code = static_cast<int>(GetLastError());
  return std::system_category().default_error_condition(code).message();
}

std::optional<std::string> environment_variable(const char* name) {
  const std::filesystem::path value = text_from([&](wchar_t* text, DWORD size) {
    return GetEnvironmentVariableW(std::filesystem::path(name).c_str(), text, size);
  });
  if (value.empty()) return std::nullopt;
  return value.string();
}

int64_t page_bytes() {
  SYSTEM_INFO system{};
  GetSystemInfo(&system);
  return system.dwPageSize;
}

int64_t physical_memory_bytes() {
  MEMORYSTATUSEX memory{};
  memory.dwLength = sizeof memory;
  return GlobalMemoryStatusEx(&memory) ? static_cast<int64_t>(memory.ullTotalPhys) : INT64_MAX;
}

void* map_pages(int64_t bytes) {
  return VirtualAlloc(nullptr, bytes, MEM_RESERVE | MEM_COMMIT, PAGE_READWRITE);
}

void unmap_pages(void* start, int64_t /*bytes*/) { VirtualFree(start, 0, MEM_RELEASE); }

/// Large pages need a privilege that users do not have.
void prefer_huge_pages(void* /*start*/, int64_t /*bytes*/) {}

void discard_pages(void* start, int64_t bytes) { VirtualFree(start, bytes, MEM_DECOMMIT); }

/// Unlocking pages that are not locked takes them out of the working set.
void evict_file_pages(void* start, int64_t bytes) { VirtualUnlock(start, bytes); }

std::optional<File> File::open(const std::filesystem::path& path) {
  const HANDLE handle = open_existing(path, GENERIC_READ);
  if (handle == INVALID_HANDLE_VALUE) return std::nullopt;
  return File(reinterpret_cast<intptr_t>(handle));
}

File::~File() {
  if (handle_ != no_handle) CloseHandle(as_handle(handle_));
}

std::optional<FileStatus> File::status() const {
  if (GetFileType(as_handle(handle_)) != FILE_TYPE_DISK) return FileStatus{};
  BY_HANDLE_FILE_INFORMATION file{};
  if (!GetFileInformationByHandle(as_handle(handle_), &file)) return std::nullopt;
  constexpr int64_t ticks_per_second = 10'000'000;
  const auto ticks = static_cast<int64_t>(
      joined(file.ftLastWriteTime.dwHighDateTime, file.ftLastWriteTime.dwLowDateTime));
  const bool is_folder = (file.dwFileAttributes & FILE_ATTRIBUTE_DIRECTORY) != 0;
  return FileStatus{
      .kind = is_folder ? FileStatus::Kind::folder : FileStatus::Kind::regular,
      .version = {.device = file.dwVolumeSerialNumber,
                  .inode = joined(file.nFileIndexHigh, file.nFileIndexLow),
                  .size = static_cast<int64_t>(joined(file.nFileSizeHigh, file.nFileSizeLow)),
                  .modified_seconds = ticks / ticks_per_second,
                  .modified_nanoseconds = ticks % ticks_per_second * 100}};
}

std::optional<int64_t> File::read_at(int64_t offset, std::span<std::byte> target) const {
  OVERLAPPED position{};
  position.Offset = static_cast<DWORD>(offset);
  position.OffsetHigh = static_cast<DWORD>(offset >> 32);
  const auto wanted = static_cast<DWORD>(std::min<size_t>(target.size(), 1 << 24));
  DWORD count = 0;
  if (ReadFile(as_handle(handle_), target.data(), wanted, &count, &position)) return count;
  return GetLastError() == ERROR_HANDLE_EOF ? std::optional<int64_t>(0) : std::nullopt;
}

std::shared_ptr<const void> File::map(int64_t bytes) const {
  // A view does not keep its file open, and a temporary one is deleted with its last handle.
  const HANDLE self = GetCurrentProcess();
  HANDLE duplicate = nullptr;
  if (!DuplicateHandle(self, as_handle(handle_), self, &duplicate, 0, FALSE, DUPLICATE_SAME_ACCESS))
    return nullptr;
  std::shared_ptr<void> file = owned(duplicate);
  const std::shared_ptr<void> section =
      owned(CreateFileMappingW(file.get(), nullptr, PAGE_READONLY, 0, 0, nullptr));
  void* start = section ? MapViewOfFile(section.get(), FILE_MAP_READ, 0, 0, bytes) : nullptr;
  if (start == nullptr) return nullptr;
  return {start, [file](void* view) mutable {
            UnmapViewOfFile(view);
            file.reset();
          }};
}

std::optional<File> File::temporary_copy(int64_t bytes, const std::filesystem::path& folder) const {
  const std::filesystem::path name =
      folder / ("tilewise-" + std::to_string(std::random_device()()));
  const HANDLE target = CreateFileW(name.c_str(), GENERIC_READ | GENERIC_WRITE, 0, nullptr,
                                    CREATE_NEW, FILE_FLAG_DELETE_ON_CLOSE, nullptr);
  if (target == INVALID_HANDLE_VALUE) return std::nullopt;
  File copy(reinterpret_cast<intptr_t>(target));
  std::vector<std::byte> block(1 << 20);
  for (int64_t done = 0; done < bytes;) {
    const std::span part(block.data(), std::min<int64_t>(std::ssize(block), bytes - done));
    const auto count = static_cast<DWORD>(read_at(done, part).value_or(0));
    DWORD written = 0;
    if (count == 0 || !WriteFile(target, block.data(), count, &written, nullptr) ||
        written != count)
      return std::nullopt;
    done += count;
  }
  return copy;
}

std::optional<std::filesystem::path> path_from(const std::string& bytes) {
  if (bytes.empty()) return std::filesystem::path();
  const bool is_utf8 =
      MultiByteToWideChar(CP_UTF8, MB_ERR_INVALID_CHARS, bytes.c_str(), -1, nullptr, 0) > 0;
  if (!is_utf8 || bytes.find('\0') != std::string::npos) return std::nullopt;
  return std::u8string(bytes.begin(), bytes.end());
}

/// Not by std::filesystem::canonical, which in MinGW follows neither links nor junctions.
std::filesystem::path real_path(const std::filesystem::path& path) {
  const std::shared_ptr<void> file = owned(open_existing(path, 0));
  if (!file) return {};
  // Some virtual drives have no letter that Windows can find again, but all have a device's name.
  return text_from([&](wchar_t* text, DWORD size) {
    return GetFinalPathNameByHandleW(file.get(), text, size, VOLUME_NAME_NT);
  });
}

const char* const temporary_folder_variable = "TMP";

std::vector<std::filesystem::path> temporary_folders() {
  return {text_from([](wchar_t* text, DWORD size) { return GetTempPathW(size, text); })};
}

std::filesystem::path cache_folder() {
  return path_from(environment_variable("LOCALAPPDATA").value_or("")).value_or("");
}

void on_fork(void (* /*before*/)(), void (* /*in_parent*/)(), void (* /*in_child*/)()) {}

void wait_while_equal(const std::atomic<int>& word, int value) {
  AcquireSRWLockExclusive(&waiters_lock);
  while (word == value) SleepConditionVariableSRW(&some_word_changed, &waiters_lock, INFINITE, 0);
  ReleaseSRWLockExclusive(&waiters_lock);
}

void wake_waiters(std::atomic<int>& /*word*/) {
  AcquireSRWLockExclusive(&waiters_lock);
  WakeAllConditionVariable(&some_word_changed);
  ReleaseSRWLockExclusive(&waiters_lock);
}

int current_core() {
  PROCESSOR_NUMBER core{};
  GetCurrentProcessorNumberEx(&core);
  return core.Group * cores_in_group + core.Number;
}

/// New threads get the affinity of the process, and not that of the thread that starts them.
std::vector<int> cores_in_affinity() {
  DWORD_PTR allowed = 0;
  DWORD_PTR all = 0;
  std::vector<int> cores;
  if (!GetProcessAffinityMask(GetCurrentProcess(), &allowed, &all)) return cores;
  const int first = current_core() / cores_in_group * cores_in_group;
  for (int core = 0; core < cores_in_group; ++core) {
    if ((allowed >> core & 1) != 0) cores.push_back(first + core);
  }
  return cores;
}

std::vector<int> efficiency_cores() {
  using Record = SYSTEM_LOGICAL_PROCESSOR_INFORMATION_EX;
  DWORD size = 0;
  GetLogicalProcessorInformationEx(RelationProcessorCore, nullptr, &size);
  std::vector<std::byte> records(size);
  if (!GetLogicalProcessorInformationEx(RelationProcessorCore,
                                        reinterpret_cast<Record*>(records.data()), &size))
    return {};

  std::vector<std::pair<int, int>> classes;  // of each core; a higher one is faster
  int best = 0;
  for (DWORD offset = 0; offset < size;) {
    const Record& record = *reinterpret_cast<const Record*>(&records[offset]);
    // EfficiencyClass is the byte after Flags. MinGW's headers may have no name for it.
    const int efficiency_class = reinterpret_cast<const BYTE*>(&record.Processor)[1];
    const GROUP_AFFINITY& threads = record.Processor.GroupMask[0];
    for (int core = 0; core < cores_in_group; ++core) {
      if ((threads.Mask >> core & 1) != 0)
        classes.emplace_back(threads.Group * cores_in_group + core, efficiency_class);
    }
    best = std::max(best, efficiency_class);
    offset += record.Size;
  }
  std::vector<int> cores;
  for (const auto& [core, efficiency_class] : classes) {
    if (efficiency_class < best) cores.push_back(core);
  }
  return cores;
}

bool request_amx() {
  constexpr DWORD64 tile_configuration_and_data = 3 << 17;
  return (GetEnabledXStateFeatures() & tile_configuration_and_data) == tile_configuration_and_data;
}

ArmCpu arm_cpu() { return {}; }

std::optional<Library> Library::open(const char* name, std::string& reason) {
  // From beside the program or from the system, and never from the current folder.
  if (HMODULE handle = LoadLibraryExA(name, nullptr, LOAD_LIBRARY_SEARCH_DEFAULT_DIRS))
    return Library(handle);
  const DWORD code = GetLastError();
  reason = std::string("cannot load ") + name + ": error " + std::to_string(code);
  return std::nullopt;
}

/// Windows has no names that are shared by the whole process.
std::optional<Library> Library::loaded_with(const char* /*function*/) { return std::nullopt; }

void* Library::find(const char* function) const {
  return reinterpret_cast<void*>(GetProcAddress(static_cast<HMODULE>(handle_), function));
}

OpenclLoader opencl_loader() { return {{"OpenCL.dll"}, "install your GPU's driver"}; }

}  // namespace tilewise::os
