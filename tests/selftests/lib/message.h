/* SPDX-License-Identifier: GPL-2.0 */
/* One short message over a connection, and what may come of it. */
#ifndef MESSAGE_H
#define MESSAGE_H

#include "endpoint.h"

#define LENGTH 100

extern const struct endpoint_options reliable;

/* Each request moves the first LENGTH bytes of one memory to the other. */
struct request {
	struct ibv_send_wr wr;
	struct ibv_sge local;
};

struct request request_for(struct connection link, enum ibv_wr_opcode opcode, uint64_t id);
void post(struct connection link, struct request request);
void offer(struct endpoint *self, uint64_t id, uint32_t length);
void require_delivery(struct connection link, uint64_t id);
void deliver(struct connection link, uint64_t id);
void move_to(struct endpoint *self, enum ibv_qp_state state);
void require_state(struct endpoint *self, enum ibv_qp_state state);
void require_qp_event(struct endpoint *self, enum ibv_event_type type);
/* The request fails so, the next one is flushed, and the QP stays in error. */
void require_failure(struct connection link, struct request bad, enum ibv_wc_status status);
void require_refusal(struct connection link, struct request bad);
void require_completion_event(struct endpoint *self);

#endif
