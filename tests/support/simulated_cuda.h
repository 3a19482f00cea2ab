// Enough of CUDA for a kernel with tiles to run on the host. Each thread is a coroutine.
//
// It takes the liberties that PTX allows, so that a missing wait or barrier gives a wrong result. One warp
// runs as far as it can before the next starts. A copy spoils its destination at once and reads its source
// only when it is awaited. A warpgroup's product gives NaN if its factors changed while it was under way.
#include <ucontext.h>

#include <cassert>
#include <cmath>
#include <cstring>
#include <deque>
#include <functional>
#include <map>
#include <vector>

typedef unsigned short u16;
typedef unsigned u32;
typedef unsigned long long u64;

#define __device__
#define __global__
#define __grid_constant__
#define __forceinline__ inline
#define __shared__ static
#define __align__(bytes) __attribute__((aligned(bytes)))
#define __launch_bounds__(...)
#define __builtin_assume(condition)

struct Pending {
  std::vector<std::function<void()>> open;
  std::deque<decltype(open)> batches;
  void commit() { batches.push_back(std::move(open)), open.clear(); }
  void wait(size_t most) {
    for (; batches.size() > most; batches.pop_front())
      for (auto& finish : batches.front()) finish();
  }
};

enum State { RUNNING, AT_SIGNAL, AT_BARRIER, DONE };
struct Thread {
  ucontext_t context;
  std::vector<char> stack = std::vector<char>(1 << 16);
  State state = RUNNING;
  bool vote = false;
  u32 shown[6];
  Pending copies, products;
};

static struct { u32 x, y, z; } threadIdx, blockIdx;
static std::vector<Thread> threads;
static ucontext_t scheduler;
static bool any_voted;
static char* shared_memory;

static Thread& self() { return threads[threadIdx.x]; }
static int own_lane() { return threadIdx.x % 32; }
static void pause_thread(State state = RUNNING) {
  self().state = state;
  swapcontext(&self().context, &scheduler);
}

// Lets the warp's other lanes see some words, until this lane shows others.
template <class... Words> static void show(Words... words) {
  u32 all[] = {words...};
  pause_thread();
  memcpy(self().shown, all, sizeof all);
  pause_thread();
}
static u32 shown(int lane, int word = 0) { return threads[threadIdx.x / 32 * 32 + lane].shown[word]; }

static bool __syncthreads_or(bool vote) { return self().vote = vote, pause_thread(AT_BARRIER), any_voted; }
static void __syncthreads() { __syncthreads_or(false); }
static u32 __shfl_sync(u32, u32 word, int lane) { return show(word), shown(lane); }
static u64 __cvta_generic_to_shared(void* arena) { return shared_memory = (char*)arena, 0; }
static float __uint_as_float(u32 x) { return __builtin_bit_cast(float, x); }
static u32 __float_as_uint(float x) { return __builtin_bit_cast(u32, x); }
static float __fmul_rn(float a, float b) { return a * b; }
static float __fadd_rn(float a, float b) { return a + b; }
template <class T> static T min(T a, T b) { return a < b ? a : b; }
template <class T> static T max(T a, T b) { return a > b ? a : b; }

static float from_f16(u16 x) { return __builtin_bit_cast(_Float16, x); }
static int from_s8(signed char x) { return x; }
static int from_u8(unsigned char x) { return x; }
static u16 half_at(u32 address) { return *(u16*)(shared_memory + address); }

static void cp_async(u32 to, u64 from, bool reads) {
  assert(to % 16 == 0 && (!reads || from % 16 == 0));
  char* chunk = shared_memory + to;
  memset(chunk, 0x7f, 16);
  self().copies.open.push_back([=] { reads ? memcpy(chunk, (void*)from, 16) : memset(chunk, 0, 16); });
}

struct TensorMap { long long address, length, lines, stride, element_bytes, box_length, box_lines; };
struct Signal {
  int round = 0, bytes = 0;
  bool is_expected = false;
  Pending boxes;
};
static std::map<u32, Signal> signals;

static void cp_async_bulk(u32 to, TensorMap map, long long element, long long line, long long chunk, u32 signal) {
  u32 size = map.element_bytes, pitch = map.box_length * size, bytes = pitch * map.box_lines;
  assert(size && to % 128 == 0 && element * size % 16 == 0 && chunk >= 0);
  memset(shared_memory + to, 0x7f, bytes);
  signals.at(signal).bytes -= bytes;
  signals.at(signal).boxes.open.push_back([=] {
    for (u32 at = 0; at < bytes; at += size) {
      long long x = element + at % pitch / size, y = line + at / pitch;
      char* place = shared_memory + ((to + at) ^ ((to + at) >> 3 & (pitch - 16)));
      bool is_inside = 0 <= x && x < map.length && 0 <= y && y < map.lines;
      is_inside ? memcpy(place, (char*)map.address + 16 * chunk + (y * map.stride + x) * size, size) : memset(place, 0, size);
    }
  });
}

static void expect(Signal& signal, int bytes) {
  assert(!signal.is_expected);
  signal.is_expected = true, signal.bytes += bytes;
}

static void await(Signal& signal, int parity) {
  while (signal.round % 2 == parity)
    if (signal.is_expected && !signal.bytes)
      signal.boxes.commit(), signal.boxes.wait(0), signal.is_expected = false, signal.round++;
    else
      pause_thread(AT_SIGNAL);
}

static auto ldmatrix(u32 address, bool is_transposed) {
  struct { u32 at[4]; } words;
  show(address);
  for (int matrix = 0; matrix < 4; matrix++) {
    auto element = [&](int row, int column) {
      if (is_transposed) std::swap(row, column);
      return u32(half_at(shown(8 * matrix + row) + 2 * column));
    };
    int row = own_lane() / 4, column = own_lane() % 4 * 2;
    words.at[matrix] = element(row, column) | element(row, column + 1) << 16;
  }
  return words;
}

// The four words of the first factor and the two of the second have been shown.
template <class Sum, class A, class B> static void mma(Sum* sums, int bits, A first, B second) {
  for (int n = 0; n < 4; n++)
    for (int half = 0; half < 2; half++)
      for (int quad = 0; quad < 4; quad++) {
        u32 a = shown(own_lane() / 4 * 4 + quad, n / 2 + 2 * half);
        u32 b = shown((own_lane() % 4 * 2 + n % 2) * 4 + quad, 4 + half);
        for (int shift = 0; shift < 32; shift += bits) sums[n] += first(a >> shift) * second(b >> shift);
      }
}

// Gives the element of a factor at a row of the first or a column of the second, and a depth.
typedef std::function<float(int, int)> Factor;
typedef float Line __attribute__((vector_size(16 * sizeof(float))));

static Factor described(u64 descriptor, bool is_transposed) {
  auto field = [=](int shift) { return u32(descriptor >> shift & 0x3fff) * 16; };
  u32 start = field(0), leading = field(16), stride = field(32), line = 256 >> (descriptor >> 62);
  return [=](int side, int depth) {
    u32 at = start + (is_transposed ? 2 * side / line * leading + 2 * side % line + depth / 8 * stride + depth % 8 * line
                                    : side / 8 * stride + side % 8 * line + 2 * depth);
    return from_f16(half_at(at ^ (at >> 3 & (line - 16))));
  };
}

static Factor held(u32 a0, u32 a1, u32 a2, u32 a3) {
  show(a0, a1, a2, a3);
  std::vector<u32> words;
  for (int n = 0; n < 16; n++) words.push_back(shown(own_lane() / 4 * 4 + n / 4, n % 4));
  return [=](int row, int depth) {
    return from_f16(words[depth % 8 / 2 * 4 + row / 8 % 2 + depth / 8 * 2] >> depth % 2 * 16);
  };
}

static void wgmma(float* sums, int columns, bool adds, Factor first, Factor second) {
  int row = threadIdx.x / 32 % 4 * 16 + own_lane() / 4, column = own_lane() % 4 * 2;
  // This thread's two rows of the first factor, and then its columns of the second.
  auto read = [=] {
    std::vector<Line> lines(2 + columns / 4);
    for (int n = 0; n < lines.size(); n++)
      for (int k = 0; k < 16; k++) lines[n][k] = n < 2 ? first(row + n * 8, k) : second(column + (n - 2) / 2 * 8 + n % 2, k);
    return lines;
  };
  self().products.open.push_back([=, early = read()] {
    bool is_steady = !memcmp(read().data(), early.data(), early.size() * sizeof(Line));
    for (int n = 0; n < columns / 2; n++) {
      Line terms = early[n / 2 % 2] * early[2 + n / 4 * 2 + n % 2];
      float sum = adds ? sums[n] : 0;
      for (int k = 0; k < 16; k++) sum += terms[k];
      sums[n] = is_steady ? sum : NAN;
    }
  });
}

static void run_workgroup(int count, std::function<void()> kernel) {
  static std::function<void()> body;
  body = kernel, threads = std::vector<Thread>(count);
  for (auto& thread : threads) {
    getcontext(&thread.context);
    thread.context.uc_stack = {thread.stack.data(), 0, thread.stack.size()};
    makecontext(&thread.context, [] { body(), pause_thread(DONE); }, 0);
  }
  for (int phase = 0, waiting = count; waiting; phase++) {
    for (int turn = 0; turn < count / 32; turn++) {
      int first = (turn + phase) % (count / 32) * 32;
      for (int running = 32; running;) {
        running = 0;
        for (threadIdx.x = first; threadIdx.x < first + 32; threadIdx.x++)
          if (self().state == RUNNING) running++, swapcontext(&scheduler, &self().context);
      }
    }
    waiting = 0;
    for (auto& thread : threads)
      if (thread.state == AT_SIGNAL) waiting++, thread.state = RUNNING;
    if (waiting) continue;
    any_voted = false;
    for (auto& thread : threads)
      if (thread.state == AT_BARRIER) waiting++, any_voted |= thread.vote, thread.state = RUNNING;
  }
  assert(signals.empty());
}
