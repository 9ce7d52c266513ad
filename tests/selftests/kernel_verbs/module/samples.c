// SPDX-License-Identifier: GPL-2.0
/* What the other cases leave out, for the comparison of two drivers' contexts and WQEs. */

#include "cases.h"

#define CHAIN 5

static void modify(struct pair *pair, struct ib_qp_attr *attributes, enum ib_qp_state state, int mask)
{
	attributes->qp_state = state;
	require_equal(ib_modify_qp(pair->qp, attributes, IB_QP_STATE | mask), 0);
}

/* No two attributes have the same value, so that one in another's field would show. */
static void every_attribute(const struct route *route)
{
	struct link *link = link_open(route, (struct link_options){ IB_QPT_RC, { 100, 30, 3, 2 } });
	struct pair *pair = &link->from;
	struct ib_qp_init_attr init;
	struct ib_qp_attr queried, set = {
		.port_num = route->from.number,
		.pkey_index = 1,
		.qp_access_flags = IB_ACCESS_REMOTE_READ,
		.ah_attr = path_to(pair->end, link->to.end, true),
		.path_mtu = IB_MTU_512,
		.dest_qp_num = 0x123456,
		.rq_psn = 0x234567,
		.sq_psn = 0x345678,
		.max_dest_rd_atomic = 2,
		.max_rd_atomic = 8,
		.min_rnr_timer = 13,
		.timeout = 17,
		.retry_cnt = 5,
		.rnr_retry = 6,
		.alt_ah_attr = path_to(link->to.end, pair->end, false),
		.alt_port_num = route->from.number,
		.alt_timeout = 19,
		.path_mig_state = IB_MIG_REARM,
		.en_sqd_async_notify = 1,
	};

	rdma_ah_set_static_rate(&set.ah_attr, IB_RATE_2_5_GBPS);
	rdma_ah_set_port_num(&set.alt_ah_attr, set.alt_port_num);
	rdma_ah_set_sl(&set.alt_ah_attr, 9);
	modify(pair, &set, IB_QPS_RESET, 0);
	modify(pair, &set, IB_QPS_INIT, IB_QP_PKEY_INDEX | IB_QP_PORT | IB_QP_ACCESS_FLAGS);
	set.qp_access_flags |= IB_ACCESS_REMOTE_WRITE;
	modify(pair, &set, IB_QPS_INIT, IB_QP_ACCESS_FLAGS);
	modify(pair, &set, IB_QPS_RTR, IB_QP_AV | IB_QP_PATH_MTU | IB_QP_DEST_QPN | IB_QP_RQ_PSN |
				       IB_QP_MAX_DEST_RD_ATOMIC | IB_QP_MIN_RNR_TIMER);
	modify(pair, &set, IB_QPS_RTS, IB_QP_SQ_PSN | IB_QP_TIMEOUT | IB_QP_RETRY_CNT |
				       IB_QP_RNR_RETRY | IB_QP_MAX_QP_RD_ATOMIC);
	modify(pair, &set, IB_QPS_RTS, IB_QP_ALT_PATH | IB_QP_PATH_MIG_STATE);
	modify(pair, &set, IB_QPS_SQD, IB_QP_EN_SQD_ASYNC_NOTIFY);
	wait_until(test_bit(IB_EVENT_SQ_DRAINED, &pair->events));
	set.retry_cnt = 3;
	modify(pair, &set, IB_QPS_SQD, IB_QP_RETRY_CNT);
	set.min_rnr_timer = 11;
	modify(pair, &set, IB_QPS_RTS, IB_QP_MIN_RNR_TIMER);

	require_equal(ib_query_qp(pair->qp, &queried, ~0, &init), 0);
#define require_kept(field) require_equal(queried.field, set.field)
	require_kept(qp_state);
	require_kept(port_num);
	require_kept(pkey_index);
	require_kept(qp_access_flags);
	require_kept(ah_attr.ib.dlid);
	require_kept(ah_attr.sl);
	require_kept(ah_attr.grh.flow_label);
	require_kept(path_mtu);
	require_kept(dest_qp_num);
	require_kept(rq_psn);
	require_kept(sq_psn);
	require_kept(max_dest_rd_atomic);
	require_kept(max_rd_atomic);
	require_kept(min_rnr_timer);
	require_kept(timeout);
	require_kept(retry_cnt);
	require_kept(rnr_retry);
	require_kept(alt_ah_attr.ib.dlid);
	require_kept(alt_ah_attr.sl);
	require_kept(alt_timeout);
	modify(pair, &set, IB_QPS_ERR, 0);
}

/* Chains of requests with each flag, more than once around a ring. */
static void every_flag(const struct route *route)
{
	static const int flags[CHAIN] = {
		IB_SEND_FENCE, 0, IB_SEND_SOLICITED, IB_SEND_FENCE | IB_SEND_SOLICITED, IB_SEND_SIGNALED,
	};
	struct link *link = link_open(route, (struct link_options){ IB_QPT_RC, { 8, 8, 1, 1 } });
	struct ib_sge source = piece(link->from.end, 3, 20), target = piece(link->to.end, 5, 20);
	struct ib_recv_wr receives[CHAIN];
	struct ib_send_wr sends[CHAIN];

	for (int i = 0; i < CHAIN; i++) {
		receives[i] = (struct ib_recv_wr){ receives + i + 1, { i }, &target, 1 };
		sends[i] = (struct ib_send_wr){ sends + i + 1, { i }, &source, 1, IB_WR_SEND, flags[i] };
	}
	receives[CHAIN - 1].next = NULL;
	sends[CHAIN - 1].next = NULL;
	for (int round = 0; round < 8; round++) {
		require_equal(post_receives(&link->to, receives, NULL), 0);
		require_equal(ib_post_send(link->from.qp, sends, NULL), 0);
		for (int i = 0; i < CHAIN; i++)
			require_completion(link->to.receives, i, IB_WC_SUCCESS);
		require_completion(link->from.sends, CHAIN - 1, IB_WC_SUCCESS);
	}
	memcpy(link->to.end->expected + 5, link->from.end->expected + 3, 20);
	verify_memory(link->to.end);
}

static void dma_region(const struct route *route)
{
	end_open(route->from);
}

static void fast_region(const struct route *route)
{
	region_open(end_open(route->from), 16);
}

const struct test_case attribute_and_flag_cases[] = { CASE(every_attribute), CASE(every_flag), {} };

/* These check nothing themselves. */
const struct test_case sample_cases[] = { CASE(dma_region), CASE(fast_region), {} };
