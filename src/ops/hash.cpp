// The hashes by which TensorFlow and Keras put ids into buckets. Trained embeddings depend on their every bit.

#include <bit>
#include <charconv>
#include <cstring>

#include "ir/operands.h"
#include "ops/contents.h"

namespace treadle::core {
namespace {

template <class Word>
uint64_t word_at(std::string_view text, size_t offset) {
  Word word;
  std::memcpy(&word, text.data() + offset, sizeof word);
  return word;
}

uint64_t folded(uint64_t x) { return x ^ x >> 47; }
uint64_t mixed(uint64_t u, uint64_t v, uint64_t factor) {
  return folded((v ^ folded((u ^ v) * factor)) * factor) * factor;
}

// FarmHash's Fingerprint64, for texts of 1 to 32 bytes.
uint64_t fingerprint(std::string_view text) {
  constexpr uint64_t k0 = 0xc3a5c85c97cb3127, k1 = 0xb492b66fbe98f273, k2 = 0x9ae16a3b2f90404f;
  const size_t size = text.size();
  const uint64_t factor = k2 + 2 * size;
  if (size < 4) {
    const auto byte = [&](size_t offset) { return word_at<uint8_t>(text, offset); };
    return folded((byte(0) + (byte(size / 2) << 8)) * k2 ^ (size + (byte(size - 1) << 2)) * k0) * k2;
  }
  if (size < 8) return mixed(size + (word_at<uint32_t>(text, 0) << 3), word_at<uint32_t>(text, size - 4), factor);
  const uint64_t first = word_at<uint64_t>(text, 0), last = word_at<uint64_t>(text, size - 8);
  if (size <= 16)
    return mixed(std::rotr(last, 37) * factor + first + k2, (std::rotr(first + k2, 25) + last) * factor, factor);
  const uint64_t head = first * k1, second = word_at<uint64_t>(text, 8), tail = last * factor;
  return mixed(std::rotr(head + second, 43) + std::rotr(tail, 30) + word_at<uint64_t>(text, size - 16) * k2,
               head + std::rotr(second + k2, 18) + tail, factor);
}

uint64_t siphash(std::string_view text, uint64_t key0, uint64_t key1) {
  uint64_t v[] = {key0 ^ 0x736f6d6570736575, key1 ^ 0x646f72616e646f6d, key0 ^ 0x6c7967656e657261,
                  key1 ^ 0x7465646279746573};
  const auto step = [&](int to, int from, int bits) {
    v[to] += v[from];
    v[from] = std::rotl(v[from], bits) ^ v[to];
  };
  const auto rounds = [&](int count) {
    for (int i = 0; i < count; ++i) {
      step(0, 1, 13);
      v[0] = std::rotl(v[0], 32);
      step(2, 3, 16);
      step(0, 3, 21);
      step(2, 1, 17);
      v[2] = std::rotl(v[2], 32);
    }
  };
  for (size_t offset = 0; offset <= text.size(); offset += 8) {
    const size_t left = text.size() - offset;
    uint64_t word = left < 8 ? uint64_t{text.size()} << 56 : 0;
    std::memcpy(&word, text.data() + offset, std::min<size_t>(left, 8));
    v[3] ^= word;
    rounds(2);
    v[0] ^= word;
  }
  v[2] ^= 0xff;
  rounds(4);
  return v[0] ^ v[1] ^ v[2] ^ v[3];
}

void infer_buckets(Inference& in) {
  require(in.attrs().integer("buckets") > 0, "the number of buckets must be positive");
  in.require_integer(0);
  Type result = in.in(0).without_value();
  result.dtype = DType::i64;
  in.set(std::move(result));
}

void infer_decimal(Inference& in) {
  const size_t keys = in.attrs().ints("key").size();
  require(keys == 0 || keys == 2, "the key must have two elements");
  infer_buckets(in);
}

void hash_decimal(Operands& op) {
  const auto buckets = static_cast<uint64_t>(op.attrs().integer("buckets"));
  const Ints& key = op.attrs().ints("key");
  for (int64_t i = 0, count = op.out().count(); i < count; ++i) {
    char digits[24];
    const std::string_view text(digits, std::to_chars(digits, std::end(digits), op.in(0).get_int(i)).ptr);
    const uint64_t hash = key.empty() ? fingerprint(text) : siphash(text, key[0], key[1]);
    op.out().set_int(i, static_cast<int64_t>(hash % buckets));
  }
}

void infer_cross(Inference& in) {
  infer_buckets(in);
  Type& result = in.outputs()[0];
  if (!result.has_rank()) return;
  require(result.rank() > 0, "the features must lie along a last axis");
  result.shape->pop_back();
}

void hash_cross(Operands& op) {
  constexpr uint64_t kFactor = 0xc6a4a7935bd1e995;
  const auto buckets = static_cast<uint64_t>(op.attrs().integer("buckets"));
  const int64_t features = op.in(0).shape.back();
  for (int64_t i = 0, count = op.out().count(); i < count; ++i) {
    auto hash = static_cast<uint64_t>(op.attrs().integer("key"));
    for (int64_t k = 0; k < features; ++k) {
      const auto feature = static_cast<uint64_t>(op.in(0).get_int(i * features + k));
      hash = folded(folded((hash ^ kFactor ^ folded(feature * kFactor) * kFactor) * kFactor) * kFactor);
    }
    op.out().set_int(i, static_cast<int64_t>(hash % buckets));
  }
}

const OpRegistration kOps{
    // HashDecimal(integers){buckets, key}: the int64 bucket of each integer's decimal text, by FarmHash, or with a key
    // by SipHash-2-4.
    {.name = "HashDecimal",
     .attrs = {{"buckets", 1}, {"key", Ints{}}},
     .infer = infer_decimal,
     .reference = hash_decimal},
    // HashCross(integers [..., features]){buckets, key}: the int64 bucket of each combination of features.
    {.name = "HashCross",
     .attrs = {{"buckets", 1}, {"key", int64_t{0xDECAFCAFFE}}},
     .infer = infer_cross,
     .reference = hash_cross},
};

}  // namespace
}  // namespace treadle::core
