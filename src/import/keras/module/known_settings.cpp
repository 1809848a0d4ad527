#include "import/keras/module/known_settings.h"

namespace treadle::core::keras {
namespace {

// Of Keras 2.0 to 3.16 and TensorFlow's functions. Each is read by a converter, shows in the weights, or
// leaves the result of inference as it is.
constexpr std::string_view kKnown =
    " "
    "a a_is_sparse activation addition_factor adjoint_a adjoint_b adjustment all_ops alpha antialias approximate "
    "attention_axes attention_mask autocast axes axis axis1 axis2 b b_is_sparse backward_layer bad_indices_policy "
    "batch_dims batch_input_shape batch_shape batch_size begin begin_mask beta bias bias_axes bin_boundaries bins "
    "block_size bounding_box_format brightness_factor build_input_shape causal cell cells center chain_depth "
    "clip_value_max clip_value_min condition conjugate constant_values constants contrast_factor count_weights "
    "crop_to_aspect_ratio cropping data_format decimals delta depth depth_multiplier destination dilation_rate "
    "dilations dims direction drop_path_rate dropout dtype dtype_hint dynamic ellipsis_mask enable_caching_device end "
    "end_mask epsilon equation exclusive expand_dims factor fft_length fill_mode fill_value filter filters "
    "flash_attention force_generator frame_length frame_step function fused go_backwards grad_a grad_b groups "
    "has_input_vocabulary has_static_table head_dim height height_factor hue_factor idf_weights ids implementation "
    "indices indices_or_sections init_values initial initial_state input input_dim input_length input_shape inputs "
    "interpolation invert is_stable k keep_dims keepdims kernel_size key key_dim key_mask key_shape ksize l1 l2 layer "
    "layers limit lora_alpha lora_rank mag_exp mask mask_token mask_value mask_zero max_freq max_tokens max_value "
    "maxlen mean merge_mode method min_freq min_power mode momentum multiples n name negative_slope new_axis_mask "
    "newshape node_def noise_shape normalize num num_bins num_chains num_classes num_constants num_heads "
    "num_key_value_heads num_lower num_mel_bins num_oov_indices num_ops num_or_size_splits num_query_heads num_tokens "
    "num_upper off_value offset on_value oov_method oov_token optimize optional ord order other out_type output_dim "
    "output_mode output_padding output_shape output_type pad_to_aspect_ratio pad_to_max_tokens pad_width padding "
    "paddings partition_strategy periodic perm pool_dimensions pool_mode pool_size power_to_db preferred_dtype "
    "preserve_aspect_ratio projection_dim quantization_config query_mask query_shape ragged rank rate rates "
    "recurrent_activation recurrent_dropout ref_power renorm renorm_clipping renorm_momentum repeats reset_after "
    "return_attention_scores return_sequences return_state reverse rms_scaling rng_type robust_masking salt "
    "sampling_rate saturation_factor scale scaling score_mode seed sequence_length sequence_stride shape shared_axes "
    "shift shrink_axis_mask sigma size sizes slice_spec sliding_window softmax_robust_masking sorted source sparse "
    "stable start start_indices stateful states stddev step stop strides subscripts synchronized target_shape theta "
    "threshold threshold_factor time_major top_db trainable training transpose_a transpose_b type_spec "
    "unit_forget_bias units unroll use_bias use_causal_mask use_cudnn use_cudnn_on_gpu use_gate use_scale "
    "validate_indices value value_dim value_mask value_range value_shape values var variance verify_shape "
    "virtual_batch_size vocab_size vocabulary vocabulary_dtype vocabulary_size weights width width_factor window x x1 "
    "x2 x_factor x_max x_min y y_factor zero_output_for_mask ";

bool is_known(const std::string& key) {
  return key.ends_with("_initializer") || key.ends_with("_regularizer") || key.ends_with("_constraint") ||
         kKnown.find(" " + key + " ") != std::string_view::npos;
}

bool is_off(const Config& value) { return !value || (value.is_flag() && !value.flag()); }

void require_known(const Config& settings) {
  for (const std::string& key : settings.keys()) {
    require(is_known(key) || is_off(settings[key]),
            "it has the setting '{}', which Treadle does not know and which may change its result; export the model "
            "as a SavedModel and load that",
            key);
  }
}

// Cells, and the halves of a Bidirectional, are read with no call of their own.
void require_known(const Layer& layer) {
  if (layer.is_model()) return;
  require_known(layer.config);
  for (const Layer& part : layer.parts) require_known(part);
}

}  // namespace

void require_known_settings(const Call& call) {
  // Keras 1 has other names, and gains no more.
  if (call.version().major == 1) return;
  require_known(call.layer);
  if (!call.layer.is_model()) require_known(call.arguments.keywords);
}

}  // namespace treadle::core::keras
