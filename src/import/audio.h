#pragma once

#include "ops/compose.h"

// What the audio front ends of TensorFlow and Keras share.
namespace treadle::core {

// offset - (1 - offset) cos(2 pi i / period): Hann's window for an offset of 0.5, and Hamming's for 0.54.
Value* cosine_window(Builder& b, int64_t length, int64_t period, double offset);

// The squared magnitudes [..., frames, fft_length / 2 + 1] of the windowed frames of a signal [..., samples].
Value* power_spectrogram(Builder& b, Value* signal, Value* window, int64_t stride, int64_t fft_length);

// Triangles that are evenly spaced in mels between two frequencies, at `frequencies` [bins]: weights [bins, count].
Value* mel_filters(Builder& b, Value* frequencies, int64_t count, double low, double high);

}  // namespace treadle::core
