// Writing a large output in order, past the caches.
#pragma once

#include "core/prefetch.h"
#include "cpu/simd/copy.h"

namespace tilewise::cpu {
namespace {

constexpr int64_t line_bytes = 64;
constexpr int64_t page_bytes = 4096;
constexpr int64_t prefetch_distance = 16 * line_bytes;

HWY_INLINE void send_line(std::byte* target, const std::byte* source) {
  constexpr hn::ScalableTag<uint8_t> tag;
  TILEWISE_UNROLL for (int64_t i = 0; i < line_bytes; i += HWY_MAX_BYTES) {
    hn::Stream(hn::LoadU(tag, reinterpret_cast<const uint8_t*>(source + i)), tag,
               reinterpret_cast<uint8_t*>(target + i));
  }
}

TILEWISE_KERNEL void stream_rows(LineWriter& stream, const StreamRows& arguments) {
  const StreamRows job = arguments;
  std::byte* const line = stream.buffer + line_bytes;
  std::byte* target = stream.target;
  int64_t held = stream.held;
  for (int64_t row = job.first_row; row < job.first_row + job.rows; ++row) {
    for (const StreamPiece* piece = job.pieces; piece != job.pieces + job.piece_count; ++piece) {
      const std::byte* source = job.sources[piece->source] + piece->offset + row * piece->stride;
      const int64_t bytes = piece->bytes;
      // The margins of the buffer let a long piece move a whole line, of which only a part counts.
      const bool is_long = bytes >= line_bytes;
      if (bytes == sizeof(float)) {
        copy_short(line + held, source, sizeof(float));
      } else if (is_long) {
        copy_short(line + held, source, line_bytes);
      } else {
        copy_short(line + held, source, bytes);
      }
      int64_t taken = line_bytes - held;
      held += bytes;
      if (held < line_bytes) continue;

      std::byte* const first = target;
      for (target += line_bytes; taken + line_bytes <= bytes;
           taken += line_bytes, target += line_bytes) {
        prefetch_line(source + taken + prefetch_distance + line_bytes - 1);
        send_line(target, source + taken);
      }
      // This line goes last, because a load that spans several recent stores has to wait for them.
      prefetch_line(source + prefetch_distance);
      if (HWY_LIKELY(stream.foreign == 0)) {
        send_line(first, line);
      } else {
        copy_short(first + stream.foreign, line + stream.foreign, line_bytes - stream.foreign);
        stream.foreign = 0;
      }
      // A store that goes past the caches would wait for the translation of a new page.
      prefetch_line<Cache::none>(target + 2 * page_bytes -
                                 reinterpret_cast<uintptr_t>(target) % page_bytes);
      held = bytes - taken;
      is_long ? copy_short(line + held - line_bytes, source + bytes - line_bytes, line_bytes)
              : copy_short(line, source + taken, held);
    }
  }
  stream.target = target;
  stream.held = held;
}

void finish_stream(LineWriter& stream) {
  copy_short(stream.target + stream.foreign, stream.buffer + line_bytes + stream.foreign,
             stream.held - stream.foreign);
  hwy::FlushStream();
}

}  // namespace
}  // namespace tilewise::cpu
