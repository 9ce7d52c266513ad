// SPDX-License-Identifier: GPL-2.0

#include <poll.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#include "endpoint.h"

#define PAGE_OFFSET 1237
/* Close to the end, so that sequence numbers wrap. */
#define FIRST_PSN 0xfffff0

uint32_t seeded_below(uint32_t limit)
{
	static unsigned short state[3] = { 0x7274, 0x6863, 0x61 };

	return nrand48(state) % limit;
}

static void open_memory(struct endpoint *self)
{
	uint64_t word = seeded_below(UINT32_MAX) + 1;
	uint8_t *pages = valloc(PAGE_OFFSET + MEMORY_BYTES);

	self->expected = malloc(MEMORY_BYTES);
	require(pages && self->expected);
	/* Xorshift, since an emulated CPU would spend most of the test in nrand48(). */
	for (size_t offset = 0; offset < MEMORY_BYTES; offset += sizeof(word)) {
		word ^= word << 13;
		word ^= word >> 7;
		word ^= word << 17;
		memcpy(self->expected + offset, &word, sizeof(word));
	}
	self->memory = memcpy(pages + PAGE_OFFSET, self->expected, MEMORY_BYTES);
	require((self->mr = ibv_reg_mr(self->pd, self->memory, MEMORY_BYTES, ALL_ACCESS)));
}

void endpoint_create_qp(struct endpoint *self)
{
	struct ibv_qp_init_attr queues = {
		.qp_type = self->options.type,
		.cap = { QUEUE_DEPTH, QUEUE_DEPTH, MAX_PIECES, MAX_PIECES, MAX_INLINE },
	};
	struct ibv_qp_attr init = {
		.qp_state = IBV_QPS_INIT,
		.port_num = self->port.number,
		.qkey = QKEY,
		.qp_access_flags = self->options.type == IBV_QPT_RC ? ALL_ACCESS :
								      IBV_ACCESS_REMOTE_WRITE,
	};
	int mask = IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT;

	queues.send_cq = queues.recv_cq = self->cq;
	queues.srq = self->srq;
	require((self->qp = ibv_create_qp(self->pd, &queues)));
	mask |= self->options.type == IBV_QPT_UD ? IBV_QP_QKEY : IBV_QP_ACCESS_FLAGS;
	require_equal(ibv_modify_qp(self->qp, &init, mask), 0);
}

static void open_queues(struct endpoint *self)
{
	struct ibv_srq_init_attr shared = { .attr = { QUEUE_DEPTH, MAX_PIECES } };

	require((self->channel = ibv_create_comp_channel(self->context)));
	require((self->cq = ibv_create_cq(self->context, 2 * QUEUE_DEPTH, NULL, self->channel, 0)));
	if (self->options.srq)
		require((self->srq = ibv_create_srq(self->pd, &shared)));
	endpoint_create_qp(self);
}

struct endpoint *endpoint_open(struct port port, struct endpoint_options options)
{
	struct endpoint *self = calloc(1, sizeof(*self));
	struct ibv_port_attr attributes;

	require(self);
	self->options = options;
	self->port = port;
	require((self->context = ibv_open_device(port.device)));
	require_equal(ibv_query_port(self->context, port.number, &attributes), 0);
	self->lid = attributes.lid;
	require((self->pd = ibv_alloc_pd(self->context)));
	open_memory(self);
	open_queues(self);
	return self;
}

void endpoint_close(struct endpoint *self)
{
	require_equal(ibv_destroy_qp(self->qp), 0);
	require(!self->ah || !ibv_destroy_ah(self->ah));
	require(!self->srq || !ibv_destroy_srq(self->srq));
	require_equal(ibv_destroy_cq(self->cq), 0);
	require_equal(ibv_destroy_comp_channel(self->channel), 0);
	require_equal(ibv_dereg_mr(self->mr), 0);
	require_equal(ibv_dealloc_pd(self->pd), 0);
	require_equal(ibv_close_device(self->context), 0);
	free(self->memory - PAGE_OFFSET);
	free(self->expected);
	free(self);
}

void endpoint_ready_to_receive(struct endpoint *self, const struct endpoint *peer)
{
	struct ibv_qp_attr attributes = {
		.qp_state = IBV_QPS_RTR,
		.path_mtu = IBV_MTU_1024,
		.dest_qp_num = peer->qp->qp_num,
		.rq_psn = FIRST_PSN,
		.max_dest_rd_atomic = 2,
		.min_rnr_timer = 18, /* 5 ms */
		.ah_attr = { .dlid = peer->lid, .port_num = self->port.number },
	};
	int mask = IBV_QP_STATE;

	if (self->options.type == IBV_QPT_UD)
		require((self->ah = ibv_create_ah(self->pd, &attributes.ah_attr)));
	else
		mask |= IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN;
	if (self->options.type == IBV_QPT_RC)
		mask |= IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER;
	require_equal(ibv_modify_qp(self->qp, &attributes, mask), 0);
}

void endpoint_ready_to_send(struct endpoint *self)
{
	bool impatient = self->options.impatient;
	struct ibv_qp_attr attributes = {
		.qp_state = IBV_QPS_RTS,
		.sq_psn = FIRST_PSN,
		.timeout = impatient ? 14 : 18, /* 67 ms or 1 s */
		.retry_cnt = impatient ? 1 : 7,
		.rnr_retry = impatient ? 0 : 7,
		.max_rd_atomic = 2,
	};
	int mask = IBV_QP_STATE | IBV_QP_SQ_PSN;

	if (self->options.type == IBV_QPT_RC)
		mask |= IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
			IBV_QP_MAX_QP_RD_ATOMIC;
	require_equal(ibv_modify_qp(self->qp, &attributes, mask), 0);
}

struct connection connection_join(struct endpoint *from, struct endpoint *to)
{
	endpoint_ready_to_receive(from, to);
	endpoint_ready_to_receive(to, from);
	endpoint_ready_to_send(from);
	endpoint_ready_to_send(to);
	return (struct connection){ from, to };
}

struct connection connection_open(const struct route *route, struct endpoint_options options)
{
	struct endpoint *from = endpoint_open(route->from, options);

	return connection_join(from, endpoint_open(route->to, options));
}

void connection_close(struct connection connection)
{
	struct endpoint *ends[] = { connection.from, connection.to };

	for (size_t end = 0; end < COUNT(ends); end++) {
		verify_memory(ends[end]);
		require_no_completion(ends[end]);
		endpoint_close(ends[end]);
	}
}

struct ibv_sge piece(const struct endpoint *self, size_t offset, uint32_t length)
{
	return (struct ibv_sge){ (uintptr_t)self->memory + offset, length, self->mr->lkey };
}

void post_receive(struct endpoint *self, uint64_t id, struct ibv_sge *pieces, int count)
{
	struct ibv_recv_wr request = { .wr_id = id, .sg_list = pieces, .num_sge = count }, *refused;

	if (self->srq)
		require_equal(ibv_post_srq_recv(self->srq, &request, &refused), 0);
	else
		require_equal(ibv_post_recv(self->qp, &request, &refused), 0);
}

void post_send(struct endpoint *self, struct ibv_send_wr *request)
{
	struct ibv_send_wr *refused;

	require_equal(ibv_post_send(self->qp, request, &refused), 0);
}

struct ibv_wc next_completion(struct endpoint *self)
{
	time_t deadline = time(NULL) + PATIENCE_SECONDS;
	struct ibv_wc completion;
	int found;

	while (!(found = ibv_poll_cq(self->cq, 1, &completion))) {
		if (time(NULL) > deadline)
			fail("no completion came for QP %#x", self->qp->qp_num);
		usleep(200);
	}
	require_equal(found, 1);
	require_equal(completion.qp_num, self->qp->qp_num);
	return completion;
}

struct ibv_wc require_completion(struct endpoint *self, uint64_t id, enum ibv_wc_status status)
{
	struct ibv_wc completion = next_completion(self);

	if (completion.wr_id != id || completion.status != status)
		fail("request %lu ended with '%s'; expected %lu with '%s'", completion.wr_id,
		     ibv_wc_status_str(completion.status), id, ibv_wc_status_str(status));
	return completion;
}

void require_no_completion(struct endpoint *self)
{
	struct ibv_wc completion;

	if (ibv_poll_cq(self->cq, 1, &completion))
		fail("request %lu ended unexpectedly with '%s'", completion.wr_id,
		     ibv_wc_status_str(completion.status));
}

bool is_readable(int descriptor, int milliseconds)
{
	return poll(&(struct pollfd){ .fd = descriptor, .events = POLLIN }, 1, milliseconds) > 0;
}

static bool is_port_event(enum ibv_event_type type)
{
	return type == IBV_EVENT_PORT_ACTIVE || type == IBV_EVENT_LID_CHANGE ||
	       type == IBV_EVENT_PKEY_CHANGE || type == IBV_EVENT_SM_CHANGE ||
	       type == IBV_EVENT_GID_CHANGE || type == IBV_EVENT_CLIENT_REREGISTER;
}

struct ibv_async_event require_event(struct endpoint *self, enum ibv_event_type type)
{
	struct ibv_async_event event;

	do {
		if (!is_readable(self->context->async_fd, 1000 * PATIENCE_SECONDS))
			fail("the event '%s' never came", ibv_event_type_str(type));
		require_equal(ibv_get_async_event(self->context, &event), 0);
		ibv_ack_async_event(&event);
	} while (event.event_type != type && is_port_event(event.event_type));
	if (event.event_type != type)
		fail("the event '%s' came instead of '%s'", ibv_event_type_str(event.event_type),
		     ibv_event_type_str(type));
	return event;
}

void verify_memory(const struct endpoint *self)
{
	size_t offset = 0;

	if (!memcmp(self->memory, self->expected, MEMORY_BYTES))
		return;
	while (offset < MEMORY_BYTES - 1 && self->memory[offset] == self->expected[offset])
		offset++;
	fail("memory differs at byte %zu: %#x, not %#x", offset, self->memory[offset],
	     self->expected[offset]);
}
