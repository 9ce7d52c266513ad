// SPDX-License-Identifier: GPL-2.0

#include "message.h"

const struct endpoint_options reliable = { .type = IBV_QPT_RC };

struct request request_for(struct connection link, enum ibv_wr_opcode opcode, uint64_t id)
{
	return (struct request){
		.local = piece(link.from, 0, LENGTH),
		.wr = {
			.wr_id = id,
			.opcode = opcode,
			.send_flags = IBV_SEND_SIGNALED,
			.num_sge = 1,
			.wr.rdma = { (uintptr_t)link.to->memory, link.to->mr->rkey },
		},
	};
}

void post(struct connection link, struct request request)
{
	request.wr.sg_list = &request.local;
	post_send(link.from, &request.wr);
}

void offer(struct endpoint *self, uint64_t id, uint32_t length)
{
	struct ibv_sge room = piece(self, 0, length);

	post_receive(self, id, &room, 1);
}

void require_delivery(struct connection link, uint64_t id)
{
	require_completion(link.from, id, IBV_WC_SUCCESS);
	require_equal(require_completion(link.to, id, IBV_WC_SUCCESS).byte_len, LENGTH);
	memcpy(link.to->expected, link.from->expected, LENGTH);
}

void deliver(struct connection link, uint64_t id)
{
	offer(link.to, id, LENGTH);
	post(link, request_for(link, IBV_WR_SEND, id));
	require_delivery(link, id);
}

void move_to(struct endpoint *self, enum ibv_qp_state state)
{
	struct ibv_qp_attr attributes = { .qp_state = state };

	require_equal(ibv_modify_qp(self->qp, &attributes, IBV_QP_STATE), 0);
}

void require_state(struct endpoint *self, enum ibv_qp_state state)
{
	struct ibv_qp_init_attr created;
	struct ibv_qp_attr attributes;

	require_equal(ibv_query_qp(self->qp, &attributes, IBV_QP_STATE, &created), 0);
	require_equal(attributes.qp_state, state);
}

void require_qp_event(struct endpoint *self, enum ibv_event_type type)
{
	require(require_event(self, type).element.qp == self->qp);
}

void require_failure(struct connection link, struct request bad, enum ibv_wc_status status)
{
	post(link, bad);
	require_completion(link.from, bad.wr.wr_id, status);
	post(link, request_for(link, IBV_WR_SEND, 99));
	require_completion(link.from, 99, IBV_WC_WR_FLUSH_ERR);
	require_state(link.from, IBV_QPS_ERR);
}

void require_refusal(struct connection link, struct request bad)
{
	require_failure(link, bad, IBV_WC_REM_ACCESS_ERR);
	require_qp_event(link.to, IBV_EVENT_QP_ACCESS_ERR);
}

void require_completion_event(struct endpoint *self)
{
	struct ibv_cq *cq;
	void *context;

	require(is_readable(self->channel->fd, 1000 * PATIENCE_SECONDS));
	require_equal(ibv_get_cq_event(self->channel, &cq, &context), 0);
	require(cq == self->cq);
	ibv_ack_cq_events(cq, 1);
}
