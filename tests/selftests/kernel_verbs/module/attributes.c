// SPDX-License-Identifier: GPL-2.0
/* What a device tells its clients about itself. */

#include <rdma/ib_mad.h>

#include "cases.h"

static void require_as_added(const struct card *card, const struct ib_device_attr *attributes)
{
	const u8 *added = (u8 *)&card->attributes_when_added, *now = (u8 *)attributes;

	for (size_t byte = 0; byte < sizeof(*attributes); byte++)
		if (now[byte] != added[byte])
			fail("byte %zu of the attributes is %#x, and was %#x", byte, now[byte], added[byte]);
}

/* It proves most if the device was registered after this module was loaded. */
static void complete_when_added(const struct route *route)
{
	const struct card *card = route->from.card;
	const struct ib_device_attr *added = &card->attributes_when_added;

	require_equal(card->least_mad_size_when_added, IB_MGMT_MAD_SIZE);
	require(added->fw_ver && added->sys_image_guid && added->vendor_id && added->vendor_part_id);
	require(added->max_mr_size && added->page_size_cap && added->max_mr && added->max_pd);
	require(added->max_qp && added->max_qp_wr && added->max_cq && added->max_cqe);
	require(added->max_send_sge && added->max_recv_sge && added->max_sge_rd);
	require(added->max_qp_rd_atom && added->max_qp_init_rd_atom && added->max_res_rd_atom);
	require(added->max_srq && added->max_srq_wr && added->max_srq_sge);
	require(added->max_mcast_grp && added->max_mcast_qp_attach && added->max_pkeys);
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
