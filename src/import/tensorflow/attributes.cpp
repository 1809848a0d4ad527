#include "import/tensorflow/attributes.h"

#include "import/words.h"
#include "tf_graph.pb.h"

namespace treadle::core::tensorflow {
namespace {

// TensorFlow gives a name one meaning in all the ops that have it.
constexpr std::string_view kRead =
    "adj_x adj_y adjoint_a adjoint_b align_corners alpha antialias axis batch_dim batch_dims beam_width begin_mask "
    "beta bias binary_output blank_index block_size boundaries cell_clip clip_boxes concat_dim data_format "
    "dct_coefficient_count depth_radius detections_per_class dilations direction dynamic_size element_shape "
    "ellipsis_mask end_mask ensure_minimum_range epsilon equation exclusive explicit_paddings "
    "exponential_avg_factor extrapolation_value fill_mode filterbank_channel_count forget_bias groups h_scale "
    "half_pixel_centers hash_key hashed_output include_batch_in_index input_mode interpolation iou_threshold "
    "is_training k keep_dims kernel_type key ksize ksizes lower_frequency_limit magnitude_squared max "
    "max_classes_per_detection max_detections merge_repeated method min mode narrow_range new_axis_mask "
    "nms_iou_threshold nms_score_threshold num num_bits num_buckets num_classes num_partitions num_proj num_split "
    "pad_per_class pad_to_max_output_size padding range_given rates resize_align_corners "
    "resize_if_index_out_of_bounds reverse rnn_mode round_mode row_partition_types scale_after_normalization "
    "seq_dim set_operation shape shrink_axis_mask signed_input squeeze_dims stride strides time_major tolerance "
    "top_paths transpose_a transpose_b Truncate upper_frequency_limit use_peephole use_regular_nms value "
    "variance_epsilon w_scale width window_size x_scale y_scale ";

// These repeat what the inputs say, concern training or speed, or only choose whether bad input is an error.
constexpr std::string_view kHarmless =
    "align allowed_devices bad_indices_policy clear_after_read container debug_name dense_types dropout "
    "element_shape_except0 fill grad_a grad_b grad_x grad_y identical_element_shapes incompatible_shape_error init "
    "N num_elements num_params num_params_biases num_params_weights num_row_partition_tensors OUTPUT_RAGGED_RANK "
    "PARAMS_RAGGED_RANK precision RAGGED_RANK scientific seed seed2 shared_name shortest sorted sparse_gradient "
    "sparse_types T tensor_array_name use_cudnn_on_gpu use_locking use_node_name_sharing validate_indices "
    "validate_shape ";

}  // namespace

void require_known_attributes(const SourceNode& node) {
  // TensorRT itself hands a plugin only the fields that it asks for.
  if (!node.def || node.op.ends_with("_TRT")) return;
  for (const auto& entry : node.def->attr()) {
    const std::string& name = entry.key();
    // Types follow from the inputs, and a leading underscore marks a note of the runtime's.
    if (entry.value().type() != 0 || name.starts_with('_')) continue;
    require(has_word(kHarmless, name) || has_word(kRead, name),
            "the attribute '{}' is not supported, and may change the result", name);
  }
}

}  // namespace treadle::core::tensorflow
