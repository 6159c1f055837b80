// One level of pyramidal Lucas-Kanade, with a work-group for each point: see ops/optical_flow.h.
// It turns the flow of the level above into its own or, on the image itself, into the end point.
#include "opencl/vision/image.clh"

#define SCHARR_GAIN 32

INLINE bool is_near(float2 point, const Image* image, float margin) {
  return point.x >= -margin && point.x <= image->width.value - 1 + margin && point.y >= -margin &&
         point.y <= image->height - 1 + margin;
}

/// Gives every work-item the sum of all their values.
INLINE float4 group_sum(float4 value, local float4* scratch) {
  scratch[get_local_id(0)] = value;
  barrier(CLK_LOCAL_MEM_FENCE);
  float4 sum = 0;
  for (int i = 0; i < get_local_size(0); ++i) sum += scratch[i];
  barrier(CLK_LOCAL_MEM_FENCE);
  return sum;
}

/// Element `index` of a square with that side.
INLINE Element in_square(int index, int side, Divisor channels) {
  const int channel = take(&index, channels);
  return (Element){index / side, index % side, channel};
}

/// The pixel at the top left of an element of the square around that centre.
INLINE Element in_image(Element at, float2 centre, int side) {
  const int2 corner = convert_int2(floor(centre)) - side / 2;
  return (Element){corner.y + at.y, corner.x + at.x, at.channel};
}

INLINE float sample(const Image* image, global const uchar* data, float2 centre, int side,
                    Element at) {
  return bilinear(image, data, in_image(at, centre, side), centre - floor(centre));
}

/// The slopes along x and y at an element of the window, and then its value.
INLINE float3 taken_at(const FlowParameters* p, local const float* patch, float2 centre,
                       Element at) {
  float around[9];
  UNROLLED for (int i = 0; i < 9; ++i) {
    const int pixel = (at.y + i / 3) * (p->window + 2) + at.x + i % 3;
    around[i] = patch[pixel * p->previous.channels.value + at.channel];
  }
  const Element place = in_image(at, centre, p->window);
  const bool counts =
      is_within(place.y, p->previous.height) && is_within(place.x, p->previous.width.value);
  return (float3)(counts ? slope_of(around, 3, 10) : 0, around[4]);
}

kernel void optical_flow(const FlowParameters p, OUT(output), IN(previous), IN(next), IN(points),
                         IN(above)) {
  OPEN(float, output);
  OPEN(const uchar, previous);
  OPEN(const uchar, next);
  OPEN(const float, points);
  OPEN(const float, above);
  local float patch[flow_patch_size];
  local float4 scratch[flow_group_size];
  const int id = get_local_id(0);
  const int size = get_local_size(0);
  const Divisor channels = p.previous.channels;
  const int elements = p.window * p.window * channels.value;

  // A point far outside goes through the same barriers as any other, from a harmless place.
  const float2 start = vload2(get_group_id(0), points) * (1.0f / (1 << p.level));
  const bool is_reachable = is_near(start, &p.previous, p.window);
  const float2 centre = is_reachable ? start : 0;
  for (int i = id; i < (p.window + 2) * (p.window + 2) * channels.value; i += size) {
    patch[i] =
        sample(&p.previous, previous, centre, p.window + 2, in_square(i, p.window + 2, channels));
  }
  barrier(CLK_LOCAL_MEM_FENCE);

  float4 sums = 0;
  for (int i = id; i < elements; i += size) {
    const float3 taken = taken_at(&p, patch, centre, in_square(i, p.window, channels));
    sums.xyz += taken.xxy * taken.xyy;
  }
  // Scaled by the trace, so that the determinant stays within the range of a float.
  sums = group_sum(sums, scratch);
  const float trace = sums.x + sums.z;
  const float xx = sums.x / trace;
  const float xy = sums.y / trace;
  const float yy = sums.z / trace;
  const float determinant = xx * yy - xy * xy;
  const float eigenvalue = trace * (1 - sqrt((xx - yy) * (xx - yy) + 4 * xy * xy)) / 2;
  const bool has_texture = eigenvalue >= p.least_texture && determinant > 0;

  float2 flow = p.is_coarsest ? 0 : 2 * vload2(get_group_id(0), above);
  bool is_moving = has_texture && is_near(centre + flow, &p.next, p.window);
  for (int iteration = 0; iteration < p.iterations && is_moving; ++iteration) {
    sums = 0;
    for (int i = id; i < elements; i += size) {
      const Element at = in_square(i, p.window, channels);
      const float3 taken = taken_at(&p, patch, centre, at);
      sums.xy += (sample(&p.next, next, centre + flow, p.window, at) - taken.z) * taken.xy;
    }
    const float2 error = group_sum(sums, scratch).xy / trace * (SCHARR_GAIN / determinant);
    const float2 step = (float2)(xy * error.y - yy * error.x, xy * error.x - xx * error.y);
    flow += step;
    is_moving =
        dot(step, step) >= p.epsilon * p.epsilon && is_near(centre + flow, &p.next, p.window);
  }

  const bool is_found =
      has_texture && is_near(start, &p.previous, 0.5f) && is_near(start + flow, &p.next, 0.5f);
  const float2 end = is_found ? start + flow : NAN;
  if (id == 0) vstore2(p.level > 0 ? flow : end, get_group_id(0), output);
}
