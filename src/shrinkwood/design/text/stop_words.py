"""Grammatical words, which say nothing about a text's subject.

The lists hold what is left of elisions and contractions too: "lorsqu", "doesn".
"""

_FRENCH = """
le la les un une des du de au aux ce cet cette ces ceci cela ça celui celle ceux celles ci là
mon ma mes ton ta tes son sa ses notre nos votre vos leur leurs quel quelle quels quelles
je tu il elle on nous vous ils elles me te se moi toi soi lui eux en même mêmes
qui que quoi dont où lequel laquelle lesquels lesquelles auquel auxquels auxquelles duquel
qu jusqu lorsqu puisqu quoiqu quelqu presqu aujourd hui
chaque chacun chacune tout toute tous toutes autre autres quelque quelques tel telle tels telles
aucun aucune certains certaines
et ou mais donc or ni car si comme quand lorsque puisque quoique parce afin tandis
dans par pour sur sous avec sans chez vers entre contre depuis pendant avant après dès jusque
selon près parmi envers lors auprès durant via voici voilà
ne pas plus moins non oui très trop peu assez aussi ainsi alors puis ensuite encore déjà
ici tant autant cependant pourtant toutefois également comment pourquoi peut-être etc
être suis es est sommes êtes sont étais était étions étiez étaient été étant fus fut furent
serai seras sera serons serez seront serais serait serions seriez seraient sois soit soyons soyez
soient peut peuvent pouvait pouvaient pu doit doivent devait devaient dû due dus dues
avoir ai as avons avez ont avais avait avions aviez avaient eu eue eus eues eut eurent ayant
aurai auras aura aurons aurez auront aurais aurait aurions auriez auraient aie ait ayons ayez aient
"""

_ENGLISH = """
the an this that these those each every either neither some any all both such other another
no nor not own same few more most much many
me my mine myself we us our ours ourselves you your yours yourself yourselves he him his himself
she her hers herself it its itself they them their theirs themselves
who whom whose which what when where why how
and or but so yet if then than because although though while whereas whether unless until as
of in on at by for with without from to into onto upon about above below over under between among
through during before after against across along around toward towards within off out up down via
per since here there very too also just only again once still however thus therefore etc yes
be am is are was were been being have has had having do does did done doing
will would shall should can cannot could may might must
ll re ve don doesn didn isn aren wasn weren hasn haven hadn wouldn shouldn couldn mustn ain
"""

STOP_WORDS = {"fr": frozenset(_FRENCH.split()), "en": frozenset(_ENGLISH.split())}
