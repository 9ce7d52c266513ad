/* SPDX-License-Identifier: GPL-2.0 */
/* Connected QPs with all that they need. Errors fail the case, and its end destroys them. */
#ifndef LINK_H
#define LINK_H

#include "runner.h"

#define MEMORY_BYTES SZ_64K
#define MTU_BYTES 1024
#define GRH_BYTES 40
#define QKEY 0x11223344
#define SERVICE_LEVEL 3
/* More than any of these cards takes. */
#define MOST_ENTRIES 64

#define ALL_ACCESS (IB_ACCESS_LOCAL_WRITE | IB_ACCESS_REMOTE_WRITE | IB_ACCESS_REMOTE_READ | \
		    IB_ACCESS_REMOTE_ATOMIC)

/* A protection domain on a port, with memory and a copy of what that should hold. */
struct end {
	struct port port;
	u16 lid;
	union ib_gid gid;
	struct ib_pd *pd;
	u32 rkey;
	u8 *memory, *expected;
	dma_addr_t dma;
};

struct completions {
	struct ib_cq *cq;
	atomic_t interrupts;
	/* A bit for each type of event that has come. */
	unsigned long events;
};

struct shared_queue {
	struct ib_srq *srq;
	struct ib_srq_attr granted;
	unsigned long events;
};

struct pair {
	struct end *end;
	struct ib_qp *qp;
	struct ib_qp_cap granted;
	struct completions *sends, *receives;
	struct shared_queue *shared;
	unsigned long events;
};

struct link_options {
	enum ib_qp_type type;
	/* Zeroes stand for 16 requests of 4 entries. */
	struct ib_qp_cap cap;
	/* The receiver has an SRQ. */
	bool shared;
	bool signal_all;
	/* Packets carry a GRH. */
	bool global;
	/* Give up at the first receiver-not-ready answer, and soon after silence. */
	bool impatient;
	/* The core polls the CQs, and calls the `ib_cqe` of each request. */
	bool callbacks;
	/* Zero stands for room for all that one QP can hold. */
	u32 cq_depth;
};

struct link {
	struct link_options options;
	struct pair from, to;
	/* UD only. */
	struct ib_ah *ah;
};

/* A send request of any opcode. */
union request {
	struct ib_send_wr wr;
	struct ib_rdma_wr rdma;
	struct ib_atomic_wr atomic;
	struct ib_ud_wr ud;
	struct ib_reg_wr registration;
};

/* Names `count` values, so that two drivers' WQEs can be compared in spite of them. */
void note_value(const char *name, u64 first, u32 count);

struct end *end_open(struct port port);
struct completions *completions_open(const struct end *end, u32 depth, bool callbacks);
struct shared_queue *shared_queue_open(const struct end *end, u32 depth, u32 entries);
struct ib_mr *region_open(const struct end *end, u32 pages);
/* Returns the key to all memory. */
u32 dma_region_open(struct ib_pd *pd);
struct ib_ah *address_open(const struct end *from, const struct end *to, bool global);
struct rdma_ah_attr path_to(const struct end *from, const struct end *to, bool global);

/* Creates the QP of a pair whose end and queues are set, and returns the verb's error. */
int pair_create(struct pair *pair, const struct link_options *options);
void pair_connect(struct pair *pair, const struct pair *peer, const struct link_options *options);
void pair_move(struct pair *pair, enum ib_qp_state state);
enum ib_qp_state pair_state(const struct pair *pair);
/* Destroys the QP before the case ends. */
void pair_destroy(struct pair *pair);

struct link *link_open(const struct route *route, struct link_options options);
struct link *link_between(struct end *from, struct end *to, struct link_options options);
/* Two more QPs on the same memory, CQs and SRQ. */
struct link *link_beside(const struct link *first);
/* Takes both QPs through RESET to RTS. */
void link_reconnect(struct link *link);

struct ib_sge piece(const struct end *end, u32 offset, u32 length);
/* A signalled request with its destination set. RDMA goes to `offset` in the receiver's memory. */
union request request_to(const struct link *link, enum ib_wr_opcode opcode, u32 offset);
/* To the SRQ if the pair has one. */
int post_receives(const struct pair *pair, const struct ib_recv_wr *first,
		  const struct ib_recv_wr **refused);
void post_receive(const struct pair *pair, u64 id, struct ib_sge *pieces, int count);
/* One chain, with ids that count up from `first`. */
void post_same_receives(const struct pair *pair, u64 first, u32 count, struct ib_sge *pieces,
			int entries);
/* One entry of `length` bytes from the start of the sender's memory. */
void post_simple_send(const struct link *link, u64 id, u32 length, int flags);

struct ib_wc next_completion(const struct completions *queue);
struct ib_wc require_completion(const struct completions *queue, u64 id, enum ib_wc_status status);
void require_no_completion(const struct completions *queue);
/* Compares every byte, so that a stray write is caught too. */
void verify_memory(const struct end *end);

static inline bool has_fast_registration(const struct port *port)
{
	return port->device->attrs.device_cap_flags & IB_DEVICE_MEM_MGT_EXTENSIONS;
}

/* What precedes the payload in a receive. */
static inline u32 header_bytes(const struct link *link)
{
	return link->options.type == IB_QPT_UD ? GRH_BYTES : 0;
}

#endif
