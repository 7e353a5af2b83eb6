// Saving and loading through the C API, and its errors.
#include "tests/runtime/Folder.h"
#include "tlc/c_api.h"
#include "tlc/tlc.h"

#include <gmock/gmock.h>

#include <array>
#include <fstream>

namespace {

using testing::HasSubstr;

constexpr std::string_view kScale = R"(import tlc
import tlc.language as T

@tlc.jit
def scale(X, factor: T.int32, block=32):
    N = T.dynamic("N")
    X: T.Tensor((N,), T.int32)
    Y = T.empty((2, N), T.int32)
    with T.Kernel(T.ceildiv(N, block), threads=block) as x:
        for i, j in T.Parallel(2, block):
            Y[i, x * block + j] = X[x * block + j] * factor + i
    return Y
)";

std::string messageOf(tlc_error* error) {
  std::string message = error ? tlc_error_message(error) : "";
  tlc_error_free(error);
  return message;
}

class CApi : public tlc::test::InFolder {
protected:
  void SetUp() override {
    ASSERT_EQ(messageOf(tlc_compile(kScale.data(), kScale.size(), nullptr, &program_)), "");
  }
  ~CApi() override { tlc_program_free(program_); }

  tlc_program* program_ = nullptr;
  std::string path_ = folder_ / "scale.tlc";
};

TEST_F(CApi, ALoadedProgramTakesArgumentsThatItNeverSaw) {
  ASSERT_EQ(messageOf(tlc_program_save(program_, path_.c_str(), false)), "");
  tlc_program* loaded = nullptr;
  ASSERT_EQ(messageOf(tlc_program_load(path_.c_str(), &loaded)), "");
  EXPECT_STREQ(tlc_program_source(loaded), tlc_program_source(program_));
  EXPECT_STREQ(tlc_program_manifest(loaded), tlc_program_manifest(program_));

  std::array<int, 5> values = {1, 0, 2, 0, 3};
  std::int64_t length = 3, backwards = -2;
  const DLTensor x{&values[4], {kDLCPU, 0}, 1, {kDLInt, 32, 1}, &length, &backwards, 0};
  const tlc_argument inputs[] = {{TLC_TENSOR, {.as_tensor = &x}}, {TLC_INT, {.as_int = 10}}};
  std::array<int, 6> results{};
  std::array<std::int64_t, 4> shape{}, strides{};
  DLTensor y{results.data(), {kDLCPU, 0}, 4, {}, shape.data(), strides.data(), 0};
  ASSERT_EQ(messageOf(tlc_program_infer_output(loaded, inputs, 2, 0, &y)), "");
  EXPECT_THAT(shape, testing::ElementsAre(2, 3, 0, 0));
  EXPECT_EQ(messageOf(tlc_program_launch(loaded, inputs, 2, &y, 1, nullptr)), "");
  EXPECT_THAT(results, testing::ElementsAre(30, 20, 10, 31, 21, 11));

  EXPECT_THAT(messageOf(tlc_program_launch(loaded, inputs, 1, &y, 1, nullptr)), HasSubstr("takes 2 inputs"));
  EXPECT_THAT(messageOf(tlc_program_infer_output(loaded, inputs, 2, 1, &y)), HasSubstr("no output 1"));
  y.ndim = 1;
  EXPECT_THAT(messageOf(tlc_program_infer_output(loaded, inputs, 2, 0, &y)), HasSubstr("room for 1"));
  tlc_program_free(loaded);
}

TEST_F(CApi, AProgramInMemoryKeepsItsTargetRemarksAndBinary) {
  if (!tlc::hasNvrtc())
    GTEST_SKIP() << "needs NVRTC";
  ASSERT_EQ(messageOf(tlc_program_save(program_, path_.c_str(), true)), "");
  const std::string saved(std::istreambuf_iterator<char>(std::ifstream(path_).rdbuf()), {});
  tlc_program* loaded = nullptr;
  ASSERT_EQ(messageOf(tlc_program_deserialize(saved.data(), saved.size(), &loaded)), "");
  EXPECT_THAT(tlc_program_target(loaded), testing::StartsWith("sm_"));

  std::size_t count = 0, expected = 0;
  const tlc_diagnostic* remarks = tlc_program_diagnostics(loaded, &count);
  const tlc_diagnostic* original = tlc_program_diagnostics(program_, &expected);
  ASSERT_EQ(count, expected);
  ASSERT_GE(count, 1U);
  EXPECT_STREQ(remarks->message, original->message);

  const void* binary = nullptr;
  ASSERT_EQ(messageOf(tlc_program_binary(loaded, &binary, &count)), "");
  EXPECT_THAT(std::string(static_cast<const char*>(binary), count), testing::StartsWith("\177ELF"));
  EXPECT_EQ(tlc_version(), tlc::version());
  tlc_program_free(loaded);
}

TEST_F(CApi, FilesThatAreNoProgramAreRefused) {
  tlc_program* loaded = program_;
  const auto problem = [&] { return messageOf(tlc_program_load(path_.c_str(), &loaded)); };
  EXPECT_THAT(problem(), HasSubstr("No such file"));
  EXPECT_EQ(loaded, nullptr);
  ASSERT_EQ(messageOf(tlc_program_save(program_, path_.c_str(), false)), "");
  std::filesystem::resize_file(path_, 500);
  EXPECT_THAT(problem(), HasSubstr("scale.tlc: it is damaged or cut short"));
  write(path_, "tlc.program 99 0\n[]");
  EXPECT_THAT(problem(), HasSubstr("version 99"));
  write(path_, std::string(kScale));
  EXPECT_THAT(problem(), HasSubstr("not in the format tlc.program"));
  EXPECT_THAT(messageOf(tlc_program_load("/dev/zero", &loaded)), HasSubstr("not a regular file"));
  EXPECT_THAT(messageOf(tlc_program_load(nullptr, &loaded)), HasSubstr("'path' is NULL"));
}

TEST_F(CApi, ErrorsAreStructured) {
  const tlc_define define{"block", "'wide'"};
  const tlc_compile_options options{.file_name = "scale.py", .defines = &define, .define_count = 1};
  tlc_program* failed = nullptr;
  tlc_error* error = tlc_compile(kScale.data(), kScale.size(), &options, &failed);
  ASSERT_NE(error, nullptr);
  std::size_t count = 0;
  const tlc_diagnostic* first = tlc_error_diagnostics(error, &count);
  ASSERT_GE(count, 1U);
  EXPECT_EQ(first->severity, TLC_ERROR);
  EXPECT_STREQ(first->file, "scale.py");
  EXPECT_EQ(first->line, 9);
  EXPECT_THAT(tlc_error_message(error), HasSubstr(first->message));
  tlc_error_free(error);
}

} // namespace
