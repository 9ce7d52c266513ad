// SPDX-License-Identifier: GPL-2.0
/* Error completions, flushes, completion events and asynchronous events. */

#include <unistd.h>

#include "message.h"

/* The low byte is part of the table index on Tavor, and the high bits are on no card. */
#define WRONG_KEY(key) ((key) ^ 0x80000000)

static const struct endpoint_options impatient = { .type = IBV_QPT_RC, .impatient = true };
static const struct endpoint_options shared = { .type = IBV_QPT_RC, .srq = true };

static void wrong_local_key(const struct route *route)
{
	struct connection link = connection_open(route, reliable);
	struct request write = request_for(link, IBV_WR_RDMA_WRITE, 1);

	write.local.lkey = WRONG_KEY(write.local.lkey);
	require_failure(link, write, IBV_WC_LOC_PROT_ERR);
	connection_close(link);
}

static void wrong_remote_key(const struct route *route)
{
	struct connection link = connection_open(route, reliable);
	struct request write = request_for(link, IBV_WR_RDMA_WRITE, 1);

	write.wr.wr.rdma.rkey = WRONG_KEY(write.wr.wr.rdma.rkey);
	require_refusal(link, write);
	connection_close(link);
}

static void past_the_region(const struct route *route)
{
	struct connection link = connection_open(route, reliable);
	struct request read = request_for(link, IBV_WR_RDMA_READ, 1);

	read.wr.wr.rdma.remote_addr += MEMORY_BYTES - LENGTH + 1;
	require_refusal(link, read);
	connection_close(link);
}

static void write_to_second_region(const struct route *route, int access, bool deregistered)
{
	struct connection link = connection_open(route, reliable);
	struct ibv_mr *region = ibv_reg_mr(link.to->pd, link.to->memory, LENGTH, access);
	struct request write = request_for(link, IBV_WR_RDMA_WRITE, 1);

	require(region);
	write.wr.wr.rdma.rkey = region->rkey;
	require(!deregistered || !ibv_dereg_mr(region));
	require_refusal(link, write);
	require(deregistered || !ibv_dereg_mr(region));
	connection_close(link);
}

static void read_only_region(const struct route *route)
{
	write_to_second_region(route, IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_READ, false);
}

static void deregistered_region(const struct route *route)
{
	write_to_second_region(route, ALL_ACCESS, true);
}

static void short_receive(const struct route *route)
{
	struct connection link = connection_open(route, reliable);

	offer(link.to, 1, LENGTH - 1);
	offer(link.to, 2, LENGTH);
	require_failure(link, request_for(link, IBV_WR_SEND, 1), IBV_WC_REM_INV_REQ_ERR);
	require_completion(link.to, 1, IBV_WC_LOC_LEN_ERR);
	require_completion(link.to, 2, IBV_WC_WR_FLUSH_ERR);
	/* The buffer of a failed receive is undefined, but what follows it is not. */
	memcpy(link.to->expected, link.to->memory, LENGTH - 1);
	connection_close(link);
}

static void receiver_never_ready(const struct route *route)
{
	struct connection link = connection_open(route, impatient);

	require_failure(link, request_for(link, IBV_WR_SEND, 1), IBV_WC_RNR_RETRY_EXC_ERR);
	connection_close(link);
}

static void receiver_ready_late(const struct route *route)
{
	struct connection link = connection_open(route, reliable);

	post(link, request_for(link, IBV_WR_SEND, 1));
	usleep(50000);
	require_no_completion(link.from);
	offer(link.to, 1, LENGTH);
	require_delivery(link, 1);
	connection_close(link);
}

static void silent_peer(const struct route *route)
{
	struct connection link = connection_open(route, impatient);

	move_to(link.to, IBV_QPS_RESET);
	require_failure(link, request_for(link, IBV_WR_RDMA_WRITE, 1), IBV_WC_RETRY_EXC_ERR);
	connection_close(link);
}

static void flush_in_order(const struct route *route)
{
	struct connection link = connection_open(route, reliable);
	uint64_t next[] = { 0, QUEUE_DEPTH };

	/* The peer has no receive, so the sends stay. */
	for (uint64_t id = 0; id < QUEUE_DEPTH; id++) {
		post(link, request_for(link, IBV_WR_SEND, id));
		offer(link.from, QUEUE_DEPTH + id, LENGTH);
	}
	move_to(link.from, IBV_QPS_ERR);
	for (int count = 0; count < 2 * QUEUE_DEPTH; count++) {
		struct ibv_wc flushed = next_completion(link.from);

		require_equal(flushed.status, IBV_WC_WR_FLUSH_ERR);
		require_equal(flushed.wr_id, next[flushed.wr_id >= QUEUE_DEPTH]++);
	}
	connection_close(link);
}

static void wrong_qkey(const struct route *route)
{
	struct connection link = connection_open(route, (struct endpoint_options){ IBV_QPT_UD });
	struct request send = request_for(link, IBV_WR_SEND_WITH_IMM, 1);
	const uint32_t keys[] = { QKEY + 1, QKEY };

	offer(link.to, 1, GRH_BYTES + LENGTH);
	send.wr.wr.ud.ah = link.from->ah;
	send.wr.wr.ud.remote_qpn = link.to->qp->qp_num;
	for (size_t key = 0; key < COUNT(keys); key++) {
		send.wr.imm_data = send.wr.wr.ud.remote_qkey = keys[key];
		post(link, send);
		require_completion(link.from, 1, IBV_WC_SUCCESS);
	}
	require_equal(require_completion(link.to, 1, IBV_WC_SUCCESS).imm_data, QKEY);
	memcpy(mempcpy(link.to->expected, link.to->memory, GRH_BYTES), link.from->expected, LENGTH);
	connection_close(link);
}

static void one_event_per_arming(const struct route *route)
{
	struct connection link = connection_open(route, reliable);

	/* The arming's sequence number has two bits. */
	for (uint64_t id = 0; id < 6; id++) {
		require_equal(ibv_req_notify_cq(link.to->cq, 0), 0);
		deliver(link, id);
		require_completion_event(link.to);
		deliver(link, id);
	}
	require(!is_readable(link.to->channel->fd, 50));
	connection_close(link);
}

static void solicited_event(const struct route *route)
{
	struct connection link = connection_open(route, reliable);
	struct request send = request_for(link, IBV_WR_SEND, 2);

	require_equal(ibv_req_notify_cq(link.to->cq, 1), 0);
	deliver(link, 1);
	require(!is_readable(link.to->channel->fd, 50));
	offer(link.to, 2, LENGTH);
	send.wr.send_flags |= IBV_SEND_SOLICITED;
	post(link, send);
	require_completion_event(link.to);
	require_delivery(link, 2);
	connection_close(link);
}

static void resize_with_entries(const struct route *route)
{
	struct connection link = connection_open(route, reliable);
	const uint64_t pending = QUEUE_DEPTH / 2;

	/* So that the pending entries lie across the end of the ring. */
	for (int id = 0; id < link.to->cq->cqe - 2; id++)
		deliver(link, id);
	for (uint64_t id = 0; id < pending; id++) {
		offer(link.to, id, LENGTH);
		post(link, request_for(link, IBV_WR_SEND, id));
		require_completion(link.from, id, IBV_WC_SUCCESS);
	}
	require_equal(ibv_resize_cq(link.to->cq, 300), 0);
	require(link.to->cq->cqe >= 300);
	for (uint64_t id = 0; id < pending; id++)
		require_completion(link.to, id, IBV_WC_SUCCESS);
	deliver(link, pending);
	connection_close(link);
}

static void communication_established(const struct route *route)
{
	struct connection link = { endpoint_open(route->from, reliable),
				   endpoint_open(route->to, reliable) };

	endpoint_ready_to_receive(link.from, link.to);
	endpoint_ready_to_receive(link.to, link.from);
	endpoint_ready_to_send(link.from);
	deliver(link, 1);
	require_qp_event(link.to, IBV_EVENT_COMM_EST);
	connection_close(link);
}

static void send_queue_drained(const struct route *route)
{
	struct connection link = connection_open(route, reliable);
	struct ibv_qp_attr drain = { .qp_state = IBV_QPS_SQD, .en_sqd_async_notify = 1 };

	deliver(link, 1);
	require_equal(ibv_modify_qp(link.from->qp, &drain,
				    IBV_QP_STATE | IBV_QP_EN_SQD_ASYNC_NOTIFY), 0);
	require_qp_event(link.from, IBV_EVENT_SQ_DRAINED);
	offer(link.to, 2, LENGTH);
	post(link, request_for(link, IBV_WR_SEND, 2));
	usleep(50000);
	require_no_completion(link.to);
	move_to(link.from, IBV_QPS_RTS);
	require_delivery(link, 2);
	connection_close(link);
}

static void srq_limit(const struct route *route)
{
	struct connection link = connection_open(route, shared);
	struct ibv_srq_attr attributes = { .srq_limit = 4 };

	for (uint64_t id = 0; id < 8; id++)
		offer(link.to, id, LENGTH);
	require_equal(ibv_modify_srq(link.to->srq, &attributes, IBV_SRQ_LIMIT), 0);
	for (uint64_t id = 0; id < 6; id++) {
		if (id == 3)
			require(!is_readable(link.to->context->async_fd, 50));
		post(link, request_for(link, IBV_WR_SEND, id));
		require_delivery(link, id);
	}
	require(require_event(link.to, IBV_EVENT_SRQ_LIMIT_REACHED).element.srq == link.to->srq);
	require_equal(ibv_query_srq(link.to->srq, &attributes), 0);
	require_equal(attributes.srq_limit, 0);
	connection_close(link);
}

static void last_wqe(const struct route *route)
{
	struct connection link = connection_open(route, shared);

	deliver(link, 1);
	/* This one belongs to the SRQ, and must not be flushed. */
	offer(link.to, 2, LENGTH);
	move_to(link.to, IBV_QPS_ERR);
	require_qp_event(link.to, IBV_EVENT_QP_LAST_WQE_REACHED);
	connection_close(link);
}

int main(int argc, char **argv)
{
	static const struct test_case cases[] = {
		CASE(wrong_local_key), CASE(wrong_remote_key), CASE(past_the_region),
		CASE(read_only_region), CASE(deregistered_region), CASE(short_receive),
		CASE(receiver_never_ready), CASE(receiver_ready_late), CASE(silent_peer),
		CASE(flush_in_order), CASE(wrong_qkey), CASE(one_event_per_arming),
		CASE(solicited_event), CASE(resize_with_entries), CASE(communication_established),
		CASE(send_queue_drained), CASE(srq_limit), CASE(last_wqe),
	};

	return run_cases(argc, argv, cases, COUNT(cases));
}
