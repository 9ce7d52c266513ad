// SPDX-License-Identifier: GPL-2.0
/* What a device tells its clients about itself. */

#include <rdma/ib_mad.h>

#include "cases.h"

#define SET_ATTRIBUTES(each)									\
	each(fw_ver) each(sys_image_guid) each(vendor_id) each(vendor_part_id)			\
	each(device_cap_flags) each(max_mr_size) each(page_size_cap) each(max_mr) each(max_pd)	\
	each(max_qp) each(max_qp_wr) each(max_send_sge) each(max_recv_sge) each(max_sge_rd)	\
	each(max_cq) each(max_cqe) each(max_srq) each(max_srq_wr) each(max_srq_sge)		\
	each(max_qp_rd_atom) each(max_qp_init_rd_atom) each(max_res_rd_atom) each(atomic_cap)	\
	each(max_mcast_grp) each(max_mcast_qp_attach) each(max_total_mcast_qp_attach)		\
	each(max_pkeys)

/* Some cards have none of these. mlx4 learns hca_core_clock only when a port comes up. */
#define OTHER_ATTRIBUTES(each)									\
	each(hw_ver) each(kernel_cap_flags) each(masked_atomic_cap) each(max_mw) each(max_ah)	\
	each(max_fast_reg_page_list_len) each(local_ca_ack_delay) each(timestamp_mask)		\
	each(cq_caps.max_cq_moderation_count)

#define REQUIRE_SET(field) require(added->field);
#define REQUIRE_SAME(field) require_equal(now->field, added->field);

static void require_as_added(const struct card *card, const struct ib_device_attr *now)
{
	const struct ib_device_attr *added = &card->attributes_when_added;

	SET_ATTRIBUTES(REQUIRE_SET)
	SET_ATTRIBUTES(REQUIRE_SAME)
	OTHER_ATTRIBUTES(REQUIRE_SAME)
}

/* It proves most if the device was registered after this module was loaded. */
static void complete_when_added(const struct route *route)
{
	const struct card *card = route->from.card;

	require_equal(card->least_mad_size_when_added, IB_MGMT_MAD_SIZE);
	require_as_added(card, &card->device->attrs);
}

static void query_device(const struct route *route)
{
	struct ib_device *device = route->from.device;
	struct ib_device_attr *queried = allocate(sizeof(*queried));

	require_equal(device->ops.query_device(device, queried, NULL), 0);
	require_as_added(route->from.card, queried);
}

const struct test_case attribute_cases[] = { CASE(complete_when_added), CASE(query_device), {} };
