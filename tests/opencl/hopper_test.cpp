// The editing of NVIDIA's binaries, which needs no GPU.
#include "opencl/driver/hopper.h"

#include "harness/expect.h"

namespace tilewise::test {
namespace {

TEST(HopperBinaries, GetTheirInstructionsTheirTargetAndALimitOnRegisters) {
  const std::string ptx =
      "//\n.target sm_90, texmode_independent\n.entry k()\n.reqntid 128\n{\n// resident: 2\n"
      "// hopper: first;\n// hopper: second;\n}";
  EXPECT_EQ(
      opencl::for_hopper(ptx),
      "//\n.target sm_90a, texmode_independent\n.entry k()\n.minnctapersm 2\n.reqntid 128\n{\n"
      "// resident: 2\n           first;\n           second;\n}");
}

TEST(HopperBinaries, AreLeftAloneOrRefusedUnlessTheyLookAsExpected) {
  EXPECT_EQ(opencl::for_hopper("//\n.target sm_90\n"), std::nullopt);
  EXPECT_THAT([] { opencl::for_hopper("//\n.target sm_80\n// hopper: first;"); },
              fails_with("cannot be made to suit Hopper"));
}

}  // namespace
}  // namespace tilewise::test
