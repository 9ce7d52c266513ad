// SPDX-License-Identifier: GPL-2.0

#include <errno.h>
#include <string.h>

#include "device.h"

struct ibv_context *open_named(const char *name)
{
	struct ibv_device **devices = ibv_get_device_list(NULL);
	struct ibv_context *context = NULL;
	int error;

	if (!devices)
		return NULL;
	for (struct ibv_device **device = devices; *device; device++)
		if (!strcmp((*device)->name, name))
			context = ibv_open_device(*device);
	error = errno;
	ibv_free_device_list(devices);
	errno = error;
	return context;
}

int advance(struct ibv_qp *qp, uint16_t lid)
{
	enum {
		PORT = IBV_QP_PKEY_INDEX | IBV_QP_PORT,
		PEER = IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN,
		RESPONDER = IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER,
		REQUESTER = IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
			    IBV_QP_MAX_QP_RD_ATOMIC,
	};
	static const int masks[][IBV_QPS_RTS + 1] = {
		[IBV_QPT_RC] = { 0, PORT | IBV_QP_ACCESS_FLAGS, PEER | RESPONDER,
				 IBV_QP_SQ_PSN | REQUESTER },
		[IBV_QPT_UC] = { 0, PORT | IBV_QP_ACCESS_FLAGS, PEER, IBV_QP_SQ_PSN },
		[IBV_QPT_UD] = { 0, PORT | IBV_QP_QKEY, 0, IBV_QP_SQ_PSN },
	};
	struct ibv_qp_attr attributes = {
		.qp_state = qp->state < IBV_QPS_RTS ? qp->state + 1 : IBV_QPS_RESET,
		.port_num = 1,
		.qp_access_flags = IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ |
				   IBV_ACCESS_REMOTE_ATOMIC,
		.path_mtu = IBV_MTU_1024,
		.dest_qp_num = qp->qp_num,
		.ah_attr = { .dlid = lid, .port_num = 1 },
		.max_dest_rd_atomic = 1,
		.max_rd_atomic = 1,
		.min_rnr_timer = 18,
		.timeout = 14,
		.retry_cnt = 2,
		.rnr_retry = 2,
	};

	return ibv_modify_qp(qp, &attributes,
			     IBV_QP_STATE | masks[qp->qp_type][attributes.qp_state]);
}
