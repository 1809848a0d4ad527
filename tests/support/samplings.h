#pragma once

#include "support/models.h"

// Checks of what an image pipeline runs on its device, against the same work on the host.
namespace treadle::core::test {

void expect_preprocesses_as_the_host(Device device);
void expect_reads_as_the_host(Device device);

}  // namespace treadle::core::test
