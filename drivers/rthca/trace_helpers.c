// SPDX-License-Identifier: GPL-2.0

#ifndef __BINDGEN__
#define CREATE_TRACE_POINTS
#endif
#include "trace.h"

void rthca_helper_trace_rthca_command(const char *device, u16 opcode, u8 opcode_modifier,
				      u32 modifier, u8 status)
{
	trace_rthca_command(device, opcode, opcode_modifier, modifier, status);
}

void rthca_helper_trace_rthca_event(const char *device, u32 eqn, u8 type, u8 subtype, u32 number)
{
	trace_rthca_event(device, eqn, type, subtype, number);
}

void rthca_helper_trace_rthca_error_completion(u32 qpn, u32 cqn, bool is_send, u8 syndrome,
					       u8 vendor_syndrome)
{
	trace_rthca_error_completion(qpn, cqn, is_send, syndrome, vendor_syndrome);
}
