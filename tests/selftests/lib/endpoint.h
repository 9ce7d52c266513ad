/* SPDX-License-Identifier: GPL-2.0 */
/* A QP with all that it needs, and a copy of what its memory should hold. Errors fail the case. */
#ifndef ENDPOINT_H
#define ENDPOINT_H

#include "cases.h"

#define MEMORY_BYTES (160 << 10)
#define QUEUE_DEPTH 16
#define MAX_PIECES 4
#define MAX_INLINE 28
#define MTU_BYTES 1024
#define GRH_BYTES 40
#define QKEY 0x11223344

#define ALL_ACCESS (IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ | \
		    IBV_ACCESS_REMOTE_ATOMIC)

struct endpoint_options {
	enum ibv_qp_type type;
	bool srq;
	/* Give up at the first receiver-not-ready answer, and soon after silence. */
	bool impatient;
};

struct endpoint {
	struct endpoint_options options;
	struct port port;
	uint16_t lid;
	struct ibv_context *context;
	struct ibv_comp_channel *channel;
	struct ibv_pd *pd;
	struct ibv_cq *cq;
	struct ibv_srq *srq;
	struct ibv_qp *qp;
	struct ibv_mr *mr;
	struct ibv_ah *ah;
	/* Registered, filled from the seed, and starting in the middle of a page. */
	uint8_t *memory;
	uint8_t *expected;
};

/* The same sequence in every run. */
uint32_t seeded_below(uint32_t limit);

/* Leaves the QP in INIT. */
struct endpoint *endpoint_open(struct port port, struct endpoint_options options);
/* Gives it a new QP, in INIT, once the old one is destroyed. */
void endpoint_create_qp(struct endpoint *self);
void endpoint_close(struct endpoint *self);
void endpoint_ready_to_receive(struct endpoint *self, const struct endpoint *peer);
void endpoint_ready_to_send(struct endpoint *self);

struct connection {
	struct endpoint *from, *to;
};

/* Brings two endpoints from INIT to RTS. */
struct connection connection_join(struct endpoint *from, struct endpoint *to);
struct connection connection_open(const struct route *route, struct endpoint_options options);
/* Also verifies both memories, and that no completion is left. */
void connection_close(struct connection connection);

struct ibv_sge piece(const struct endpoint *self, size_t offset, uint32_t length);
void post_receive(struct endpoint *self, uint64_t id, struct ibv_sge *pieces, int count);
void post_send(struct endpoint *self, struct ibv_send_wr *request);

struct ibv_wc next_completion(struct endpoint *self);
struct ibv_wc require_completion(struct endpoint *self, uint64_t id, enum ibv_wc_status status);
void require_no_completion(struct endpoint *self);
/* Passes over port events, which the subnet manager may cause at any time. */
struct ibv_async_event require_event(struct endpoint *self, enum ibv_event_type type);
bool is_readable(int descriptor, int milliseconds);
/* Compares every byte, so that a stray write is caught too. */
void verify_memory(const struct endpoint *self);

#endif
