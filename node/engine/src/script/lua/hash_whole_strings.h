/* Lua 5.1 hashes only every step'th byte of a long string. Similar strings then share a bucket,
 * and making n of them takes n * n comparisons. This header comes before each of Lua's files, and
 * sets the step to 1 in lstring.c, which declares it on line 78 and uses it on line 80. Should
 * those lines move, the build fails. */

/* lstring.c defines lstring_c as nothing. Every other file keeps its own variables of that name. */
#define step STEP_FOR(lstring_c)
#define STEP_FOR(marker) STEP_FOR_EXPANDED(marker)
#define STEP_FOR_EXPANDED(marker) STEP_IN_##marker
#define STEP_IN_lstring_c step
#define STEP_IN_ STEP_ON(__LINE__)

#define STEP_ON(line) STEP_ON_EXPANDED(line)
#define STEP_ON_EXPANDED(line) STEP_ON_LINE_##line
#define STEP_ON_LINE_78 unused_step
#define STEP_ON_LINE_80 1
