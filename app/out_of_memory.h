/* Tensors are allocated with a check, but GLib and oneDNN crash when a small allocation fails. This
 * turns such a crash into a message and exit status 2. */
#pragma once

void qs_out_of_memory_catch(void);

/* What to call ahead of the message, such as giving the terminal back. NULL for nothing. */
void qs_out_of_memory_before(void (*clean_up)(void *user), void *user);
