// SPDX-License-Identifier: GPL-2.0

#include <linux/module.h>
#include <rdma/ib_cache.h>

#include "link.h"

/* Close to the end of their range, so that they wrap. */
#define FIRST_PSN 0xfffff0
#define READS_IN_FLIGHT 4

static bool note_values;
module_param(note_values, bool, 0600);
MODULE_PARM_DESC(note_values, "Note the keys, addresses and numbers that differ from run to run");

void note_value(const char *name, u64 first, u32 count)
{
	if (note_values)
		note("value %s %llu %u", name, first, count);
}

static void release_pd(void *pd)
{
	require_equal(ib_dealloc_pd_user(pd, NULL), 0);
}

static void release_dma_region(void *object)
{
	struct ib_mr *mr = object;

	require_equal(mr->device->ops.dereg_mr(mr, NULL), 0);
}

static void release_dma_memory(void *object)
{
	struct end *end = object;

	dma_free_coherent(end->port.device->dma_device, MEMORY_BYTES, end->memory, end->dma);
}

/* As the core makes its global rkey, which has no right to atomics. */
u32 dma_region_open(struct ib_pd *pd)
{
	struct ib_mr *mr = created(pd->device->ops.get_dma_mr(pd, ALL_ACCESS));

	mr->device = pd->device;
	mr->pd = pd;
	mr->type = IB_MR_TYPE_DMA;
	mr->uobject = NULL;
	mr->need_inval = false;
	defer(release_dma_region, mr);
	return mr->rkey;
}

struct end *end_open(struct port port)
{
	struct end *end = allocate(sizeof(*end));
	struct ib_port_attr attributes;

	end->port = port;
	require_equal(ib_query_port(port.device, port.number, &attributes), 0);
	require_equal(attributes.state, IB_PORT_ACTIVE);
	end->lid = attributes.lid;
	require_equal(rdma_query_gid(port.device, port.number, 0, &end->gid), 0);

	end->memory = dma_alloc_coherent(port.device->dma_device, MEMORY_BYTES, &end->dma, GFP_KERNEL);
	require(end->memory);
	defer(release_dma_memory, end);
	fill_seeded(end->memory, MEMORY_BYTES);
	end->expected = memcpy(allocate(MEMORY_BYTES), end->memory, MEMORY_BYTES);

	end->pd = created(ib_alloc_pd(port.device, 0));
	defer(release_pd, end->pd);
	end->rkey = dma_region_open(end->pd);
	note_value("memory", end->dma, MEMORY_BYTES);
	note_value("lkey", end->pd->local_dma_lkey, 1);
	note_value("rkey", end->rkey, 1);
	return end;
}

static void on_completion(struct ib_cq *cq, void *events)
{
	atomic_inc(&container_of(events, struct completions, events)->interrupts);
}

static void on_event(struct ib_event *event, void *events)
{
	set_bit(event->event, events);
}

static void release_cq(void *cq)
{
	require_equal(ib_destroy_cq_user(cq, NULL), 0);
}

static void release_polled_cq(void *cq)
{
	ib_free_cq(cq);
}

struct completions *completions_open(const struct end *end, u32 depth, bool callbacks)
{
	struct completions *queue = allocate(sizeof(*queue));
	struct ib_cq_init_attr init = { .cqe = depth };
	struct ib_device *device = end->port.device;

	if (callbacks) {
		queue->cq = created(ib_alloc_cq(device, NULL, depth, 0, IB_POLL_SOFTIRQ));
		defer(release_polled_cq, queue->cq);
	} else {
		queue->cq = created(ib_create_cq(device, on_completion, on_event, &queue->events, &init));
		defer(release_cq, queue->cq);
	}
	require(queue->cq->cqe >= depth);
	return queue;
}

static void release_srq(void *srq)
{
	require_equal(ib_destroy_srq_user(srq, NULL), 0);
}

struct shared_queue *shared_queue_open(const struct end *end, u32 depth, u32 entries)
{
	struct shared_queue *shared = allocate(sizeof(*shared));
	struct ib_srq_init_attr init = {
		.event_handler = on_event,
		.srq_context = &shared->events,
		.attr = { .max_wr = depth, .max_sge = entries },
		.srq_type = IB_SRQT_BASIC,
	};

	shared->srq = created(ib_create_srq(end->pd, &init));
	defer(release_srq, shared->srq);
	shared->granted = init.attr;
	return shared;
}

static void release_fast_region(void *mr)
{
	require_equal(ib_dereg_mr(mr), 0);
}

struct ib_mr *region_open(const struct end *end, u32 pages)
{
	struct ib_mr *mr;

	if (!has_fast_registration(&end->port))
		skip("the card has no fast registration");
	mr = created(ib_alloc_mr(end->pd, IB_MR_TYPE_MEM_REG, pages));
	defer(release_fast_region, mr);
	note_value("region", mr->rkey & ~0xff, 0x100);
	return mr;
}

struct rdma_ah_attr path_to(const struct end *from, const struct end *to, bool global)
{
	struct rdma_ah_attr path = { .type = RDMA_AH_ATTR_TYPE_IB };
	union ib_gid gid = to->gid;

	rdma_ah_set_port_num(&path, from->port.number);
	rdma_ah_set_dlid(&path, to->lid);
	rdma_ah_set_sl(&path, SERVICE_LEVEL);
	if (global)
		rdma_ah_set_grh(&path, &gid, 0x12345, 0, 1, 0x28);
	return path;
}

void pair_destroy(struct pair *pair)
{
	struct ib_qp *qp = pair->qp;

	pair->qp = NULL;
	if (qp)
		require_equal(ib_destroy_qp(qp), 0);
}

static void release_pair(void *pair)
{
	pair_destroy(pair);
}

int pair_create(struct pair *pair, const struct link_options *options)
{
	struct ib_qp_init_attr init = {
		.event_handler = on_event,
		.qp_context = &pair->events,
		.send_cq = pair->sends->cq,
		.recv_cq = pair->receives->cq,
		.srq = pair->shared ? pair->shared->srq : NULL,
		.cap = options->cap,
		.sq_sig_type = options->signal_all ? IB_SIGNAL_ALL_WR : IB_SIGNAL_REQ_WR,
		.qp_type = options->type,
	};
	struct ib_qp *qp;

	if (pair->shared)
		init.cap.max_recv_wr = init.cap.max_recv_sge = 0;
	else if (options->shared)
		init.cap.max_recv_wr = init.cap.max_recv_sge = 1;
	qp = ib_create_qp(pair->end->pd, &init);
	if (IS_ERR(qp))
		return PTR_ERR(qp);
	pair->qp = qp;
	pair->granted = init.cap;
	defer(release_pair, pair);
	note_value("qp", qp->qp_num, 1);
	return 0;
}

void pair_connect(struct pair *pair, const struct pair *peer, const struct link_options *options)
{
	static const int connected = IB_QP_AV | IB_QP_PATH_MTU | IB_QP_DEST_QPN | IB_QP_RQ_PSN;
	static const int masks[][3] = {
		[IB_QPT_RC] = {
			IB_QP_PKEY_INDEX | IB_QP_PORT | IB_QP_ACCESS_FLAGS,
			connected | IB_QP_MAX_DEST_RD_ATOMIC | IB_QP_MIN_RNR_TIMER,
			IB_QP_SQ_PSN | IB_QP_TIMEOUT | IB_QP_RETRY_CNT | IB_QP_RNR_RETRY |
				IB_QP_MAX_QP_RD_ATOMIC,
		},
		[IB_QPT_UC] = { IB_QP_PKEY_INDEX | IB_QP_PORT | IB_QP_ACCESS_FLAGS, connected, IB_QP_SQ_PSN },
		[IB_QPT_UD] = { IB_QP_PKEY_INDEX | IB_QP_PORT | IB_QP_QKEY, 0, IB_QP_SQ_PSN },
	};
	struct ib_qp_attr attributes = {
		.port_num = pair->end->port.number,
		.qkey = QKEY,
		.qp_access_flags = options->type == IB_QPT_RC ? ALL_ACCESS : IB_ACCESS_REMOTE_WRITE,
		.ah_attr = path_to(pair->end, peer->end, options->global),
		.path_mtu = ib_mtu_int_to_enum(MTU_BYTES),
		.dest_qp_num = peer->qp->qp_num,
		.rq_psn = FIRST_PSN,
		.sq_psn = FIRST_PSN,
		.max_dest_rd_atomic = READS_IN_FLIGHT,
		.max_rd_atomic = READS_IN_FLIGHT,
		.min_rnr_timer = IB_RNR_TIMER_010_24,
		.timeout = options->impatient ? 10 : 20,
		.retry_cnt = options->impatient ? 1 : 7,
		.rnr_retry = options->impatient ? 0 : 7,
	};

	for (int step = 0; step < 3; step++) {
		int mask = IB_QP_STATE | masks[options->type][step];

		attributes.qp_state = IB_QPS_INIT + step;
		require_equal(ib_modify_qp(pair->qp, &attributes, mask), 0);
	}
}

void pair_move(struct pair *pair, enum ib_qp_state state)
{
	struct ib_qp_attr attributes = { .qp_state = state };

	require_equal(ib_modify_qp(pair->qp, &attributes, IB_QP_STATE), 0);
}

enum ib_qp_state pair_state(const struct pair *pair)
{
	struct ib_qp_init_attr init;
	struct ib_qp_attr attributes;

	require_equal(ib_query_qp(pair->qp, &attributes, IB_QP_STATE, &init), 0);
	return attributes.qp_state;
}

static void link_connect(struct link *link)
{
	pair_connect(&link->to, &link->from, &link->options);
	pair_connect(&link->from, &link->to, &link->options);
}

void link_reconnect(struct link *link)
{
	pair_move(&link->from, IB_QPS_RESET);
	pair_move(&link->to, IB_QPS_RESET);
	link_connect(link);
}

struct link *link_beside(const struct link *first)
{
	struct link *link = allocate(sizeof(*link));

	*link = *first;
	link->from.events = link->to.events = 0;
	require_equal(pair_create(&link->from, &link->options), 0);
	require_equal(pair_create(&link->to, &link->options), 0);
	require(link->from.granted.max_inline_data >= link->options.cap.max_inline_data);
	link_connect(link);
	return link;
}

/* A QP may be granted up to twice its depth, and on Hermon a little more. */
static struct completions *completions_for(const struct end *end, u32 depth,
					   const struct link_options *options)
{
	u32 room = min(2 * depth + 64, end->port.device->attrs.max_cqe);

	return completions_open(end, options->cq_depth ?: room, options->callbacks);
}

static struct pair pair_on(struct end *end, const struct link_options *options)
{
	struct pair pair = { .end = end };

	pair.sends = completions_for(end, options->cap.max_send_wr, options);
	pair.receives = completions_for(end, options->cap.max_recv_wr, options);
	return pair;
}

static void release_ah(void *ah)
{
	require_equal(rdma_destroy_ah_user(ah, RDMA_DESTROY_AH_SLEEPABLE, NULL), 0);
}

struct ib_ah *address_open(const struct end *from, const struct end *to, bool global)
{
	struct rdma_ah_attr path = path_to(from, to, global);
	struct ib_ah *ah = created(rdma_create_ah(from->pd, &path, RDMA_CREATE_AH_SLEEPABLE));

	defer(release_ah, ah);
	return ah;
}

struct link *link_between(struct end *from, struct end *to, struct link_options options)
{
	struct ib_qp_cap *cap = &options.cap;
	struct link plan = {};

	cap->max_send_wr = cap->max_send_wr ?: 16;
	cap->max_recv_wr = cap->max_recv_wr ?: 16;
	cap->max_send_sge = cap->max_send_sge ?: 4;
	cap->max_recv_sge = cap->max_recv_sge ?: 4;
	plan.options = options;
	plan.from = pair_on(from, &options);
	plan.to = pair_on(to, &options);
	if (options.shared)
		plan.to.shared = shared_queue_open(to, cap->max_recv_wr, cap->max_recv_sge);
	if (options.type == IB_QPT_UD)
		plan.ah = address_open(from, to, options.global);
	return link_beside(&plan);
}

struct link *link_open(const struct route *route, struct link_options options)
{
	struct end *from = end_open(route->from);

	return link_between(from, end_open(route->to), options);
}

struct ib_sge piece(const struct end *end, u32 offset, u32 length)
{
	require(offset + length <= MEMORY_BYTES);
	return (struct ib_sge){ end->dma + offset, length, end->pd->local_dma_lkey };
}

union request request_to(const struct link *link, enum ib_wr_opcode opcode, u32 offset)
{
	const struct end *to = link->to.end;
	union request request;

	memset(&request, 0, sizeof(request));
	request.wr.opcode = opcode;
	request.wr.send_flags = IB_SEND_SIGNALED;
	switch (opcode) {
	case IB_WR_RDMA_WRITE:
	case IB_WR_RDMA_WRITE_WITH_IMM:
	case IB_WR_RDMA_READ:
		request.rdma.remote_addr = to->dma + offset;
		request.rdma.rkey = to->rkey;
		break;
	case IB_WR_ATOMIC_CMP_AND_SWP:
	case IB_WR_ATOMIC_FETCH_AND_ADD:
	case IB_WR_MASKED_ATOMIC_CMP_AND_SWP:
	case IB_WR_MASKED_ATOMIC_FETCH_AND_ADD:
		request.atomic.remote_addr = to->dma + offset;
		request.atomic.rkey = to->rkey;
		break;
	default:
		if (!link->ah)
			break;
		request.ud.ah = link->ah;
		request.ud.remote_qpn = link->to.qp->qp_num;
		request.ud.remote_qkey = QKEY;
	}
	return request;
}

int post_receives(const struct pair *pair, const struct ib_recv_wr *first,
		  const struct ib_recv_wr **refused)
{
	if (pair->shared)
		return ib_post_srq_recv(pair->shared->srq, first, refused);
	return ib_post_recv(pair->qp, first, refused);
}

void post_receive(const struct pair *pair, u64 id, struct ib_sge *pieces, int count)
{
	struct ib_recv_wr request = { .wr_id = id, .sg_list = pieces, .num_sge = count };

	require_equal(post_receives(pair, &request, NULL), 0);
}

void post_same_receives(const struct pair *pair, u64 first, u32 count, struct ib_sge *pieces,
			int entries)
{
	size_t resources = deferred_count();
	struct ib_recv_wr *chain = allocate(count * sizeof(*chain));

	for (u32 i = 0; i < count; i++)
		chain[i] = (struct ib_recv_wr){ chain + i + 1, { first + i }, pieces, entries };
	chain[count - 1].next = NULL;
	require_equal(post_receives(pair, chain, NULL), 0);
	release_to(resources);
}

void post_simple_send(const struct link *link, u64 id, u32 length, int flags)
{
	union request request = request_to(link, IB_WR_SEND, 0);
	struct ib_sge source = piece(link->from.end, 0, length);

	request.wr.wr_id = id;
	request.wr.send_flags = flags;
	request.wr.sg_list = &source;
	request.wr.num_sge = !!length;
	require_equal(ib_post_send(link->from.qp, &request.wr, NULL), 0);
}

struct ib_wc next_completion(const struct completions *queue)
{
	struct ib_wc completion;
	int polled;

	/* A field that the driver forgets must not look right. */
	memset(&completion, 0xa5, sizeof(completion));
	wait_until((polled = ib_poll_cq(queue->cq, 1, &completion)));
	require_equal(polled, 1);
	return completion;
}

struct ib_wc require_completion(const struct completions *queue, u64 id, enum ib_wc_status status)
{
	struct ib_wc completion = next_completion(queue);

	if (completion.wr_id != id || completion.status != status)
		fail("request %llu ended with '%s'; expected %llu with '%s'", completion.wr_id,
		     ib_wc_status_msg(completion.status), id, ib_wc_status_msg(status));
	return completion;
}

void require_no_completion(const struct completions *queue)
{
	struct ib_wc completion;

	if (ib_poll_cq(queue->cq, 1, &completion))
		fail("request %llu has a completion too many", completion.wr_id);
}

void verify_memory(const struct end *end)
{
	const u64 *actual = (u64 *)end->memory, *expected = (u64 *)end->expected;

	/* By words, since the kernel's memcmp() is slow under emulation. */
	for (size_t word = 0; word < MEMORY_BYTES / sizeof(u64); word++)
		if (actual[word] != expected[word])
			fail("memory differs at byte %zu: %8phN, not %8phN", word * sizeof(u64),
			     &actual[word], &expected[word]);
}
