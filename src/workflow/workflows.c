/* Every workflow of the server. */
typedef struct td_workflows td_workflows;
