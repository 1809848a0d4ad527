#include "analytics.h"

#ifdef TREADLE_GST_ANALYTICS
#define GST_USE_UNSTABLE_API
#include <gst/analytics/analytics.h>
#endif

namespace treadle::gstreamer {

using Meta = GstVideoRegionOfInterestMeta;

#ifdef TREADLE_GST_ANALYTICS

namespace {

constexpr const char* kNumber = "analytics-id";

GstAnalyticsRelationMeta* relations_of(GstBuffer* buffer) {
  GstAnalyticsRelationMeta* relations = gst_buffer_get_analytics_relation_meta(buffer);
  return relations ? relations : gst_buffer_add_analytics_relation_meta(buffer);
}

GstStructure* fields_of(Meta* region) { return gst_video_region_of_interest_meta_get_param(region, "treadle"); }

std::optional<guint> detection_of(Meta* region) {
  guint number = 0;
  if (!region || !fields_of(region) || !gst_structure_get_uint(fields_of(region), kNumber, &number)) return {};
  return number;
}

}  // namespace

void add_detection(GstBuffer* buffer, Meta* region, Meta* parent, const Finding& finding, GstClockTime first_seen) {
  GstAnalyticsRelationMeta* relations = relations_of(buffer);
  GstAnalyticsODMtd object;
  if (!gst_analytics_relation_meta_add_od_mtd(relations, region->roi_type, static_cast<gint>(region->x),
                                              static_cast<gint>(region->y), static_cast<gint>(region->w),
                                              static_cast<gint>(region->h), finding.score, &object))
    return;
  gst_structure_set(fields_of(region), kNumber, G_TYPE_UINT, object.id, nullptr);
  if (const std::optional<guint> outer = detection_of(parent)) {
    gst_analytics_relation_meta_set_relation(relations, GST_ANALYTICS_REL_TYPE_CONTAIN, *outer, object.id);
    gst_analytics_relation_meta_set_relation(relations, GST_ANALYTICS_REL_TYPE_IS_PART_OF, object.id, *outer);
  }
  GstAnalyticsTrackingMtd track;
  if (finding.track >= 0 &&
      gst_analytics_relation_meta_add_tracking_mtd(relations, finding.track, first_seen, &track)) {
    gst_analytics_tracking_mtd_update_last_seen(&track, GST_BUFFER_PTS(buffer));
    gst_analytics_relation_meta_set_relation(relations, GST_ANALYTICS_REL_TYPE_RELATE_TO, object.id, track.id);
  }
}

void add_classification(GstBuffer* buffer, Meta* region, const Finding& finding) {
  // A class is a quark, which is never freed, so text that was read cannot be one.
  if (finding.class_id < 0) return;
  GstAnalyticsRelationMeta* relations = relations_of(buffer);
  GstAnalyticsClsMtd label;
  if (!gst_analytics_relation_meta_add_one_cls_mtd(relations, finding.score, g_quark_from_string(finding.text.c_str()),
                                                   &label))
    return;
  if (const std::optional<guint> object = detection_of(region))
    gst_analytics_relation_meta_set_relation(relations, GST_ANALYTICS_REL_TYPE_RELATE_TO, *object, label.id);
}

#else

void add_detection(GstBuffer*, Meta*, Meta*, const Finding&, GstClockTime) {}
void add_classification(GstBuffer*, Meta*, const Finding&) {}

#endif

}  // namespace treadle::gstreamer
