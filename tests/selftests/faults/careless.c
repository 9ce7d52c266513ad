// SPDX-License-Identifier: GPL-2.0
/* What a careless process asks of the card at the end of a route. */

#include <endian.h>
#include <errno.h>
#include <limits.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include <rdma/mlx4-abi.h>
#include <rdma/mthca-abi.h>

#include "intercept.h"
#include "message.h"

#define KERNEL_ADDRESS 0xffff888000000000

/* The driver's part of the last request that had one of `size` bytes, and a change to it. */
static struct {
	size_t size, offset, length;
	uint64_t value;
	struct mthca_create_cq seen;
} forgery;

static void forge(int descriptor __attribute__((unused)), struct ib_uverbs_ioctl_hdr *request)
{
	for (int index = 0; index < request->num_attrs; index++) {
		struct ib_uverbs_attr *attribute = &request->attrs[index];

		if (attribute->attr_id == UVERBS_ATTR_UHW_IN && attribute->len == forgery.size) {
			memcpy(&forgery.seen, input_of(attribute), forgery.size);
			memcpy((char *)input_of(attribute) + forgery.offset, &forgery.value,
			       forgery.length);
		}
	}
}

static void *make_cq(struct endpoint *self)
{
	return ibv_create_cq(self->context, 15, NULL, NULL, 0);
}

static void *make_qp(struct endpoint *self)
{
	struct ibv_qp_init_attr queues = { NULL, self->cq, self->cq, NULL, { 4, 4, 1, 1 }, IBV_QPT_RC };

	return ibv_create_qp(self->pd, &queues);
}

static void *make_srq(struct endpoint *self)
{
	return ibv_create_srq(self->pd, &(struct ibv_srq_init_attr){ .attr = { 4, 1 } });
}

static void *make_forged(struct endpoint *self, void *(*make)(struct endpoint *), size_t size,
			 size_t offset, size_t length, uint64_t value)
{
	void *object;

	forgery = (typeof(forgery)){ size, offset, length, value };
	before_request = forge;
	object = make(self);
	before_request = NULL;
	return object;
}

/* With this value in a field of the request, the verb must fail, and not for want of memory. */
#define require_refused(self, make, type, field, value)						\
	do {											\
		if (make_forged(self, make, sizeof(struct type), offsetof(struct type, field),	\
				sizeof(((struct type *)0)->field), value))			\
			fail(#type " took " #field " = %#lx", (uint64_t)(value));		\
		require(errno == EINVAL || errno == EFAULT);					\
	} while (0)

static bool is_infinihost(const struct route *route)
{
	return !strncmp(route->to.device->name, "mthca", 5);
}

static struct connection loop_back(const struct route *route)
{
	return connection_open(&(struct route){ route->to, route->to }, reliable);
}

/* On InfiniHost a ring is named by key and domain, so these would lead into another process. */
static void foreign_rings(const struct route *route)
{
	struct connection link = loop_back(route);
	struct endpoint *self = link.from, *other = link.to;
	struct mthca_create_cq its_cq;

	if (is_infinihost(route)) {
		require(make_forged(other, make_cq, sizeof(its_cq), 0, 0, 0));
		its_cq = forgery.seen;
		if (make_forged(self, make_cq, sizeof(its_cq), 0, 8,
				its_cq.lkey | (uint64_t)its_cq.pdn << 32))
			fail("a CQ was made in the ring of another process");
		require_refused(self, make_cq, mthca_create_cq, lkey, other->mr->lkey);
		require_refused(self, make_cq, mthca_create_cq, pdn, its_cq.pdn);
		require_refused(self, make_qp, mthca_create_qp, lkey, other->mr->lkey);
		require_refused(self, make_srq, mthca_create_srq, lkey, other->mr->lkey);
	} else {
		require_refused(self, make_cq, mlx4_ib_create_cq, buf_addr, KERNEL_ADDRESS);
		require_refused(self, make_qp, mlx4_ib_create_qp, buf_addr, KERNEL_ADDRESS);
		require_refused(self, make_srq, mlx4_ib_create_srq, buf_addr, 4096);
		require_refused(self, make_qp, mlx4_ib_create_qp, log_sq_stride, 15);
		require_refused(self, make_qp, mlx4_ib_create_qp, log_sq_bb_count, 30);
	}
	deliver(link, 1);
}

static void doorbell_records(const struct route *route)
{
	struct connection link = loop_back(route);
	struct endpoint *self = link.from;
	uint32_t last;

	if (!is_infinihost(route)) {
		require_refused(self, make_cq, mlx4_ib_create_cq, db_addr, KERNEL_ADDRESS);
		require_refused(self, make_qp, mlx4_ib_create_qp, db_addr, 4096);
		/* Its second word would lie in the next page. */
		require_refused(self, make_cq, mlx4_ib_create_cq, db_addr,
				((uintptr_t)self->memory | 4095) - 3);
		return deliver(link, 1);
	}
	require(make_forged(self, make_cq, sizeof(struct mthca_create_cq), 0, 0, 0));
	/* Tavor has no records, and must not mind what it is told of them. */
	if (!forgery.seen.set_db_page) {
		require(make_forged(self, make_cq, sizeof(struct mthca_create_cq),
				    offsetof(struct mthca_create_cq, set_db_index), 4, UINT32_MAX));
		return deliver(link, 1);
	}
	/* The library starts this kind of record in the context's last page. */
	last = forgery.seen.set_db_index | 511;
	require_refused(self, make_cq, mthca_create_cq, arm_db_page, KERNEL_ADDRESS);
	require_refused(self, make_qp, mthca_create_qp, sq_db_page, forgery.seen.arm_db_page + 8);
	require_refused(self, make_srq, mthca_create_srq, db_index, INT32_MAX);
	require_refused(self, make_cq, mthca_create_cq, set_db_index, last + 1);
	require_refused(self, make_qp, mthca_create_qp, rq_db_index, UINT32_MAX);
	deliver(link, 1);
}

static void foreign_keys(const struct route *route)
{
	struct connection link = loop_back(route), others = loop_back(route);
	struct request theft = request_for(link, IBV_WR_RDMA_WRITE, 1);
	struct request trespass = request_for(others, IBV_WR_RDMA_WRITE, 2);

	theft.local = piece(others.from, 0, LENGTH);
	require_failure(link, theft, IBV_WC_LOC_PROT_ERR);
	trespass.wr.wr.rdma = theft.wr.wr.rdma;
	require_refusal(others, trespass);
	verify_memory(link.to);
}

/* Rings the send doorbell of another context's QP in our own page. The card must see the difference. */
static void foreign_doorbell(const struct route *route)
{
	struct connection link = loop_back(route);
	uint32_t qpn = link.from->qp->qp_num;
	char *page = mmap(NULL, getpagesize(), PROT_WRITE, MAP_SHARED, link.to->context->cmd_fd, 0);

	require(page != MAP_FAILED);
	if (is_infinihost(route))
		*(volatile uint64_t *)(page + 0x10) = htobe64(qpn << 8 | 2);
	else
		*(volatile uint32_t *)(page + 0x14) = htobe32(qpn << 8);
	deliver(link, 1);
	require_no_completion(link.from);
}

static void mappings(const struct route *route)
{
	struct endpoint *self = endpoint_open(route->to, reliable);
	const off_t pages[] = { 2, 4, 5, 255, 256, 2048, 1L << 20, 1L << 32, (1L << 50) + 7 };
	int descriptor = self->context->cmd_fd, page = getpagesize();

	for (size_t index = 0; index < COUNT(pages); index++)
		if (mmap(NULL, page, PROT_WRITE, MAP_SHARED, descriptor, pages[index] * page) != MAP_FAILED)
			fail("page %ld could be mapped", pages[index]);
	require(mmap(NULL, 2 * page, PROT_WRITE, MAP_SHARED, descriptor, 0) == MAP_FAILED);
	/* ConnectX-3 keeps its clock there, among other registers. */
	require(mmap(NULL, page, PROT_WRITE, MAP_SHARED, descriptor, 3 * page) == MAP_FAILED);
}

static void numbers_out_of_range(const struct route *route)
{
	struct endpoint *self = endpoint_open(route->to, reliable);
	struct ibv_qp_attr attributes = { .qp_state = IBV_QPS_INIT, .pkey_index = 4096, .port_num = 3 };
	struct ibv_port_attr port;

	require(!ibv_create_cq(self->context, 15, NULL, NULL, self->context->num_comp_vectors));
	require(!ibv_reg_mr(self->pd, self->memory, SIZE_MAX, 0));
	require(!ibv_reg_mr(self->pd, (void *)KERNEL_ADDRESS, 4096, 0));
	require_equal(ibv_query_port(self->context, 3, &port), EINVAL);
	require_equal(ibv_modify_qp(self->qp, &attributes, IBV_QP_STATE | IBV_QP_PORT), EINVAL);
	require_equal(ibv_modify_qp(self->qp, &attributes, IBV_QP_STATE | IBV_QP_PKEY_INDEX), EINVAL);
	attributes.qp_state = IBV_QPS_RTS;
	require_equal(ibv_modify_qp(self->qp, &attributes, IBV_QP_STATE), EINVAL);
	require_state(self, IBV_QPS_INIT);
}

static void cq_overrun(const struct route *route)
{
	struct endpoint *self = endpoint_open(route->to, reliable);
	struct ibv_async_event event;
	struct connection link;
	struct ibv_cq *small;

	require_equal(ibv_destroy_qp(self->qp), 0);
	require((self->cq = small = ibv_create_cq(self->context, 3, NULL, NULL, 0)));
	endpoint_create_qp(self);
	link = connection_join(self, endpoint_open(route->to, reliable));

	for (int id = 0; id < QUEUE_DEPTH; id++)
		post(link, request_for(link, IBV_WR_RDMA_WRITE, id));
	require(require_event(self, IBV_EVENT_CQ_ERR).element.cq == small);
	while (is_readable(self->context->async_fd, 300)) {
		require_equal(ibv_get_async_event(self->context, &event), 0);
		ibv_ack_async_event(&event);
		require(event.event_type != IBV_EVENT_CQ_ERR);
	}
	require_equal(ibv_destroy_qp(self->qp), 0);
	require_equal(ibv_destroy_cq(small), 0);
}

int main(int argc, char **argv)
{
	static const struct test_case cases[] = {
		CASE(foreign_rings), CASE(doorbell_records), CASE(foreign_keys), CASE(foreign_doorbell),
		CASE(mappings), CASE(numbers_out_of_range), CASE(cq_overrun),
	};

	return run_cases(argc, argv, cases, COUNT(cases));
}
