// SPDX-License-Identifier: GPL-2.0
/* Path migration, completion vectors, moderation, timestamps and XRC. */

#include <fcntl.h>
#include <unistd.h>

#include "message.h"

/* More than one small event queue of rthca takes. */
#define MANY_CQS 1100
/* The PCI ids of ConnectX-3 are lower. */
#define FIRST_CONNECTX_ID 0x6340

static struct ibv_device_attr_ex attributes_of(struct endpoint *self)
{
	struct ibv_device_attr_ex attributes;

	require_equal(ibv_query_device_ex(self->context, NULL, &attributes), 0);
	return attributes;
}

static bool offers(struct endpoint *self, unsigned int flag)
{
	return attributes_of(self).orig_attr.device_cap_flags & flag;
}

/* Gives an endpoint, whose QP is in INIT, another QP and CQ. */
static void replace_queues(struct endpoint *self, struct ibv_cq *cq, struct ibv_qp *qp)
{
	struct ibv_qp_attr init = {
		.qp_state = IBV_QPS_INIT,
		.port_num = self->port.number,
		.qp_access_flags = ALL_ACCESS,
	};

	require(cq && qp);
	require_equal(ibv_destroy_qp(self->qp), 0);
	require(cq == self->cq || !ibv_destroy_cq(self->cq));
	self->cq = cq;
	self->qp = qp;
	require_equal(ibv_modify_qp(qp, &init, IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT |
					       IBV_QP_ACCESS_FLAGS), 0);
}

/* Connects `to`, which completes on `cq`. */
static struct connection connect_on(const struct route *route, struct endpoint *to,
				    struct ibv_cq *cq)
{
	struct ibv_qp_init_attr queues = {
		.qp_type = IBV_QPT_RC,
		.send_cq = cq,
		.recv_cq = cq,
		.cap = { QUEUE_DEPTH, QUEUE_DEPTH, 1, 1 },
	};

	require(cq);
	replace_queues(to, cq, ibv_create_qp(to->pd, &queues));
	return connection_join(endpoint_open(route->from, reliable), to);
}

static void deliver_with_event(struct connection link)
{
	require_equal(ibv_req_notify_cq(link.to->cq, 0), 0);
	deliver(link, 1);
	require_completion_event(link.to);
}

static void path_migration(const struct route *route)
{
	struct connection link = connection_open(route, reliable);
	struct endpoint *ends[] = { link.from, link.to };
	struct ibv_qp_attr attributes;
	struct ibv_qp_init_attr created;

	skip_unless(offers(link.from, IBV_DEVICE_AUTO_PATH_MIG), "path migration");
	for (size_t end = 0; end < COUNT(ends); end++) {
		uint8_t port = ends[end]->port.number;

		attributes = (struct ibv_qp_attr){
			.path_mig_state = IBV_MIG_REARM,
			.alt_ah_attr = { .dlid = ends[!end]->lid, .sl = 1, .port_num = port },
			.alt_port_num = port,
			.alt_timeout = 18,
		};
		require_equal(ibv_modify_qp(ends[end]->qp, &attributes,
					    IBV_QP_ALT_PATH | IBV_QP_PATH_MIG_STATE), 0);
	}
	/* Each end is armed by a packet from the other. */
	deliver(link, 1);
	deliver((struct connection){ link.to, link.from }, 2);

	attributes.path_mig_state = IBV_MIG_MIGRATED;
	require_equal(ibv_modify_qp(link.from->qp, &attributes, IBV_QP_PATH_MIG_STATE), 0);
	deliver(link, 3);
	require_qp_event(link.to, IBV_EVENT_PATH_MIG);
	for (size_t end = 0; end < COUNT(ends); end++) {
		require_equal(ibv_query_qp(ends[end]->qp, &attributes, IBV_QP_AV, &created), 0);
		require_equal(attributes.ah_attr.sl, 1);
		require_equal(attributes.path_mig_state, IBV_MIG_MIGRATED);
	}
	connection_close(link);
}

static void every_vector(const struct route *route)
{
	for (int vector = 0, count = 1; vector < count; vector++) {
		struct endpoint *to = endpoint_open(route->to, reliable);
		struct ibv_cq *cq = ibv_create_cq(to->context, 8, NULL, to->channel, vector);
		struct connection link = connect_on(route, to, cq);

		count = to->context->num_comp_vectors;
		deliver_with_event(link);
		connection_close(link);
	}
}

static void many_cqs_on_one_vector(const struct route *route)
{
	struct endpoint *to = endpoint_open(route->to, reliable);
	static struct ibv_cq *others[MANY_CQS];
	struct connection link;

	for (size_t index = 0; index < MANY_CQS; index++)
		require((others[index] = ibv_create_cq(to->context, 1, NULL, NULL, 0)));
	link = connect_on(route, to, ibv_create_cq(to->context, 8, NULL, to->channel, 0));
	deliver_with_event(link);
	for (size_t index = 0; index < MANY_CQS; index++)
		require_equal(ibv_destroy_cq(others[index]), 0);
	deliver_with_event(link);
	connection_close(link);
}

static void moderation(const struct route *route)
{
	struct connection link = connection_open(route, reliable);
	struct ibv_modify_cq_attr change = { IBV_CQ_ATTR_MODERATE, { 4, 1000 } };

	skip_unless(attributes_of(link.to).cq_mod_caps.max_cq_count, "interrupt moderation");
	require_equal(ibv_modify_cq(link.to->cq, &change), 0);
	/* A lone completion is held back only for the period. */
	deliver_with_event(link);
	connection_close(link);
}

static uint64_t stamp_of_delivery(struct connection link, struct ibv_cq_ex *cq)
{
	struct ibv_poll_cq_attr nothing = {};
	uint64_t stamp;

	offer(link.to, 1, LENGTH);
	post(link, request_for(link, IBV_WR_SEND, 1));
	require_completion(link.from, 1, IBV_WC_SUCCESS);
	while (ibv_start_poll(cq, &nothing) == ENOENT)
		usleep(200);
	require_equal(cq->status, IBV_WC_SUCCESS);
	stamp = ibv_wc_read_completion_ts(cq);
	ibv_end_poll(cq);
	memcpy(link.to->expected, link.from->expected, LENGTH);
	return stamp;
}

static void timestamps(const struct route *route)
{
	struct ibv_cq_init_attr_ex stamped = { 8, .wc_flags = IBV_WC_EX_WITH_COMPLETION_TIMESTAMP };
	struct endpoint *to = endpoint_open(route->to, reliable);
	struct ibv_device_attr_ex card = attributes_of(to);
	const uint64_t pause_ms = 20;
	struct connection link;
	struct ibv_cq_ex *cq;
	uint64_t first, ticks;

	/* mlx4 gives a mask for every card, though those before ConnectX-3 cannot stamp. */
	skip_unless(card.completion_timestamp_mask &&
		    card.orig_attr.vendor_part_id < FIRST_CONNECTX_ID, "timestamps");
	require((cq = ibv_create_cq_ex(to->context, &stamped)));
	link = connect_on(route, to, ibv_cq_ex_to_cq(cq));
	first = stamp_of_delivery(link, cq);
	usleep(1000 * pause_ms);
	ticks = (stamp_of_delivery(link, cq) - first) & card.completion_timestamp_mask;
	require(ticks / card.hca_core_clock >= pause_ms / 2);
	require(ticks / card.hca_core_clock < 1000 * PATIENCE_SECONDS);
	connection_close(link);
}

static void xrc(const struct route *route)
{
	struct connection link = { endpoint_open(route->from, reliable),
				   endpoint_open(route->to, reliable) };
	struct ibv_xrcd_init_attr private = {
		IBV_XRCD_INIT_ATTR_FD | IBV_XRCD_INIT_ATTR_OFLAGS, -1, O_CREAT
	};
	struct ibv_srq_init_attr_ex shared = {
		.attr = { QUEUE_DEPTH, 1 },
		.comp_mask = IBV_SRQ_INIT_ATTR_TYPE | IBV_SRQ_INIT_ATTR_XRCD | IBV_SRQ_INIT_ATTR_CQ |
			     IBV_SRQ_INIT_ATTR_PD,
		.srq_type = IBV_SRQT_XRC,
		.pd = link.to->pd,
		.cq = link.to->cq,
	};
	struct ibv_qp_init_attr_ex target = {
		.qp_type = IBV_QPT_XRC_RECV,
		.comp_mask = IBV_QP_INIT_ATTR_XRCD,
	}, initiator = {
		.qp_type = IBV_QPT_XRC_SEND,
		.send_cq = link.from->cq,
		.cap = { .max_send_wr = QUEUE_DEPTH, .max_send_sge = 1 },
		.comp_mask = IBV_QP_INIT_ATTR_PD,
		.pd = link.from->pd,
	};
	struct request send = request_for(link, IBV_WR_SEND, 1);

	skip_unless(offers(link.from, IBV_DEVICE_XRC) && offers(link.to, IBV_DEVICE_XRC), "XRC");
	require((target.xrcd = shared.xrcd = ibv_open_xrcd(link.to->context, &private)));
	require((link.to->srq = ibv_create_srq_ex(link.to->context, &shared)));
	require_equal(ibv_get_srq_num(link.to->srq, &send.wr.qp_type.xrc.remote_srqn), 0);
	replace_queues(link.to, link.to->cq, ibv_create_qp_ex(link.to->context, &target));
	replace_queues(link.from, link.from->cq, ibv_create_qp_ex(link.from->context, &initiator));
	endpoint_ready_to_receive(link.to, link.from);
	endpoint_ready_to_receive(link.from, link.to);
	endpoint_ready_to_send(link.from);

	offer(link.to, 1, LENGTH);
	post(link, send);
	require_delivery(link, 1);
	connection_close(link);
}

int main(int argc, char **argv)
{
	static const struct test_case cases[] = {
		CASE(path_migration), CASE(every_vector), CASE(many_cqs_on_one_vector),
		CASE(moderation), CASE(timestamps), CASE(xrc),
	};

	return run_cases(argc, argv, cases, COUNT(cases));
}
