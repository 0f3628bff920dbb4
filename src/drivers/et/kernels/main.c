// Where every hart starts: it walks the command list and does its share of each command.
#include "drivers/et/kernels/kernels.h"

INLINE void run_on_shire(hart *self) {
    range tasks = share_of(self->command->n_tasks, self->rank, self->launch->n_shires);
    if (tasks.first == tasks.end)
        return;
    if (self->command->kernel == ET_MATVEC)
        run_matvec(self, tasks);
    else if (self->command->kernel == ET_MATMUL)
        run_matmul(self, tasks);
    else if (self->command->kernel == ET_MATVEC_ID)
        run_matvec_id(self, tasks);
    else
        run_experts(self);
}

INLINE void run_on_hart(hart *self, range tasks) {
    et_kernel kernel = self->command->kernel;
    if (tasks.first == tasks.end)
        return;
    if (kernel <= ET_UNFOLD)
        run_elementwise(self, tasks);
    else if (kernel == ET_NORM)
        run_norm(self, tasks);
    else if (kernel == ET_REDUCE)
        run_reduce(self, tasks);
    else if (kernel == ET_CUMSUM)
        run_cumsum(self, tasks);
    else if (kernel == ET_SOLVE_TRI)
        run_solve_tri(self, tasks);
    else if (kernel == ET_SINKHORN)
        run_sinkhorn(self, tasks);
    else if (kernel == ET_SOFTMAX)
        run_softmax(self, tasks);
    else if (kernel == ET_SLIDE || kernel == ET_RESIZE)
        run_image(self, tasks);
    else if (kernel == ET_SSM_CONV)
        run_ssm_conv(self, tasks);
    else if (kernel == ET_RECURRENCE)
        run_recurrence(self, tasks);
    else if (kernel == ET_REORDER)
        run_reorder(self, tasks);
    else if (kernel == ET_SORT)
        run_sort(self, tasks);
    else if (kernel == ET_MERGE)
        run_merge(self, tasks);
    else if (kernel == ET_ROUTE)
        run_route(self, tasks);
    else
        run_rope(self, tasks);
}

_Noreturn void start(const et_arguments *launch) {
    uint32_t id = read_csr(CSR_HART);
    hart self = {.launch = launch, .shire = id / ET_SHIRE_HARTS, .local = id % ET_SHIRE_HARTS};
    self.rank = launch->rank[self.shire];
    uint64_t number = self.rank * ET_SHIRE_HARTS + self.local;
    uint64_t n_harts = launch->n_shires * ET_SHIRE_HARTS;
    self.own = (et_workspace *)launch->workspaces + number;
    self.shire_memory = launch->shire_memories + self.rank * launch->shire_memory_size;

    const et_command *command = (const et_command *)launch->commands;
    for (; self.command_number < launch->n_commands; self.command_number++) {
        self.command = command;
        if (command->waits)
            chip_barrier(&self);
        if (command->kernel >= ET_MATVEC)
            run_on_shire(&self);
        else
            run_on_hart(&self, share_of(command->n_tasks, number, n_harts));
        command = (const et_command *)((const char *)command + command->size);
    }
    leave(&self);
}
