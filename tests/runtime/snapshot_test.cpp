// Private copies of a model's files.
#include "os/snapshot.h"

#include "harness/expect.h"
#include "harness/temporary_folder.h"
#include "onnx/format/files.h"

namespace tilewise::test {
namespace {

class Snapshot : public testing::Test {
 protected:
  const std::string contents = std::string(1 << 20, 'a') + "end";
  const TemporaryFolder folder;
  const TemporaryFolder copies;
  const std::filesystem::path path = folder.write("model", contents);
  /// A disk; one after a folder that does not exist; a tmpfs; one that takes no files; none.
  const std::vector<std::vector<std::filesystem::path>> choices{
      {copies.path()}, {copies.path() / "missing", copies.path()}, {"/dev/shm"}, {"/proc"}, {}};
};

TEST_F(Snapshot, OutlastsItsFileAndLeavesNoOther) {
  for (const auto& folders : choices) {
    const SharedBytes copy = snapshot(InputFile(folder.write("model", contents)), folders);
    folder.write("model", std::string(contents.size(), 'b'));
    EXPECT_TRUE(copy.view == contents);
    folder.write("model", "");
    EXPECT_TRUE(copy.view == contents);
    // Windows shows the name for as long as the copy lives.
    EXPECT_TRUE(!os::is_linux || is_empty(copies.path()));
  }
  EXPECT_TRUE(is_empty(copies.path()));
}

TEST_F(Snapshot, RefusesAFileThatChangesWhileItIsRead) {
  for (const auto& folders : choices) {
    for (const size_t size : {size_t{10}, contents.size(), 2 * contents.size()}) {
      folder.write("model", contents);
      last_write_time(path, last_write_time(path) - std::chrono::seconds(10));
      const InputFile file(path);
      folder.write("model", std::string(size, 'b'));
      EXPECT_THAT([&] { snapshot(file, folders); }, fails_with("changed while it was being read"));
    }
  }
}

TEST_F(Snapshot, TakesTheFileThatWasOpenedIfAnotherIsRenamedOverIt) {
  const InputFile file(path);
#ifdef _WIN32
  std::filesystem::rename(path, folder.path() / "old");  // An open file can only be moved aside.
#endif
  std::filesystem::rename(folder.write("new", "b"), path);
  EXPECT_TRUE(snapshot(file).view == contents);
}

TEST_F(Snapshot, TakesPathsInUnicode) {
  const std::string name = "модель 模型 🐈";
  folder.write(name + "/" + name + ".bin", contents);
  const std::filesystem::path model = folder.write(name + "/" + name, "graph");
  onnx::Files files(model, /*map=*/false);
  EXPECT_TRUE(files.external(name + ".bin").view == contents);
  EXPECT_THAT([&] { files.external(name + ".missing"); },
              fails_with(name + ".missing\": No such file"));
  EXPECT_THAT([&] { files.external("\xFF"); }, fails_with("\xFF"));
  EXPECT_THAT([&] { InputFile{model.parent_path()}; }, fails_with(name + "\": it is a folder"));
}

TEST_F(Snapshot, IsTakenOnceOfAFileWithSeveralNames) {
  folder.write("data", contents);
  onnx::Files files(path, /*map=*/false);
  const void* first = files.external("data").view.data();
  EXPECT_EQ(first, static_cast<const void*>(files.external("./data").view.data()));
}

TEST_F(Snapshot, NeverJoinsAGraphToTheDataOfALaterModel) {
  onnx::Files files(path, /*map=*/false);
  folder.write("data", "new weights");
  folder.write("model", "new graph");
  files.external("data");
  EXPECT_THAT([&] { files.expect_consistent(); }, fails_with("model\" changed while the model"));
}

}  // namespace
}  // namespace tilewise::test
