# Which footage trains the network, which chooses between models, and which is only reported.
# Scenes: files, with what moves in them (model-labelled, from stills of each scene).
# Actions: each set's `subject` column, which is a person, a film or a source video.
# A set that names no subjects ('') stays whole. An entry that ends in .mp4 is a pattern of files.
scenes:
  train:
    aboda/video4.mp4: person
    avenue/train/*.mp4: person
    cdnet2014/badminton.mp4: person
    intel/one-by-one-person-detection.mp4: person
    sbi2015/Board.mp4: person
    sbi2015/CaVignal.mp4: person
    sbi2015/Candela_m1.10.mp4: person
    sbi2015/HumanBody2.mp4: person
    tracking/TUD-Stadtmitte.mp4: person
    thermal/osu_campus.mp4: person
    sbi2015/HighwayI.mp4: vehicle
    sbi2015/HighwayII.mp4: vehicle
    intel/car-detection.mp4: vehicle
    intel/bottle-detection.mp4: other
    psu/movecam.mp4: other
    cdnet2014/canoe.mp4: mixed
    i2r/*.mp4: mixed
    pets2001/*.mp4: mixed
    psu/ArenaN.mp4: mixed
    psu/getin.mp4: mixed
    psu/trees.mp4: mixed
  validation:
    sbi2015/CAVIAR*.mp4: person
    sbi2015/IBMtest2.mp4: person
    upcam/train/day0[5-8]-*.mp4: person
    cdnet2014/traffic.mp4: vehicle
  test:
    cdnet2014/office.mp4: person
    cdnet2014/PETS2006.mp4: person
    sbi2015/HallAndMonitor.mp4: person
    tracking/PETS09-S2L1.mp4: person
    wallflower/WavingTrees.mp4: person
    ucsd_ped2/*/*.mp4: person
    umn/*/*.mp4: person
    upcam/train/day09-*.mp4: person
    upcam/test/*.mp4: person
    cdnet2014/highway.mp4: vehicle
actions:
  urfd:
    test: ['']
  # Tested by room; the two offices may be one. Validation shares its room and actors with training.
  le2i:
    train: ['coffee-0[0-3]?.mp4', 'coffee-04[0-7].mp4']
    validation: ['coffee-04[89].mp4', 'coffee-0[56]?.mp4']
    test: [office, office2]
  mpfdd:
    test: [S1, S3]
  # By incident, each with the calm clips of the same view (model-labelled, from a still of each clip).
  vioperu:
    validation: ['f7[89]and.mp4', 'f8?and.mp4', 'f9[1459]and.mp4', 'f10[0-6]and.mp4', 'f11[3-9]and.mp4', 'f12[01]and.mp4',
      'nf5[7-9]and.mp4', 'nf6[0-5]and.mp4', 'nf7[1-7]and.mp4', 'nf10[1-9]and.mp4', nf110and.mp4, f65sanj.mp4,
      'nf11[89]sanj.mp4', 'nf12[0-5]sanj.mp4']
    test: ['f9[6-8]and.mp4', 'f10[89]and.mp4', 'f11[01]and.mp4', 'f12[2-9]and.mp4', 'f1[34]?and.mp4', 'nf6[6-9]and.mp4',
      'nf7[089]and.mp4', 'nf[89]?and.mp4', nf100and.mp4, 'f6[89]sanj.mp4', 'f7?sanj.mp4', 'nf[45]?sanj.mp4',
      'nf11[1-7]sanj.mp4', 'nf12[6-9]sanj.mp4', 'nf1[34]?sanj.mp4']
  arid:
    train: ['']
  kth:
    validation: [person01, person02]
    test: [person03, person04, person07, person09, person14, person15, person16, person20, person21, person23,
      person25]
  ut_interaction:
    train: [seq11, seq12, seq13, seq14, seq15, seq16, seq17, seq18, seq19, seq20]
    test: [seq01, seq02, seq03, seq04, seq05, seq06, seq07, seq08, seq09, seq10]
  hmdb51:
    train: [20060723sfjffangelina, 20060723sfjfffightcoldplay, 20060723sfjffinallseriousness, 20060723sfjffmyspot,
      20060723sfjffsomelikeitwarmed, 20070723_sfjff_waitingforrescue, 50_FIRST_DATES, APOCALYPTO, A_Beautiful_Mind_2,
      A_Beautiful_Mind_4, A_Beautiful_Mind_5, A_Beautiful_Mind_6, Age13_1, Age13_2, AgentCodyBanks, AgriculturalAviation,
      AmericanGangster, American_History_X, BATMAN_BEGINS, BRIDGETOTERABITHIA, BeforeNightFalls, Bela_B__am_Schlagzeug_bei__zu_sp_t__am_23_08_08_Uelzen,
      Blade_Vs_Deacon_Frost_Sword_Fight_Scene, Blues_Shuffle_Drum_Beats_-_Blues_Drum_Beats-_Crash_on__Four_And_,
      CasinoRoyale, CastAway1, Catch_Me_If_You_Can, Crash, EVOLUTION, Einde_van_Opel_Kadett, EverythingisIlluminated,
      Failure_of_Printers__printer_destruction_video_, Fellowship_2, Fellowship_3, Fellowship_4, Fellowship_7,
      Finding_Forrester_2, Finding_Forrester_3, GOAL_2_living_the_dream_movie_part_2, Glory, Gossip1953256kb,
      HARD_FACE_SLAP_COMPILATION, HP_PRISONER_OF_AZKABAN, Hitch_Part_2, Jaten_getting_hit_with_stick,
      Joey_Jordison_drum_solo, KUNG_FU_HUSTLE, LONGESTYARD, LittleChildren, Mac_Smashing, Man_Who_Cheated_Himself_512kb,
      MeettheFockers, NOVA_ELEGANTUNIVERSE2, NOVA_ELEGANTUNIVERSE3, Narcotic19672256kb, Oceans12, OldSchool,
      Opel_vs_Vorschlaghammer, Pirates_7, Prelinger_ActYourA1949, RATRACE, Return_of_the_King_12, Return_of_the_King_4,
      Return_of_the_King_5, RomeEpisode1, RushHour2, SafeInPort, SchoolRulesHowTheyHelpUs, SellingasaCareer,
      Shadow_of_a_Doubt, Sixthsense, StrangerThanFiction, Superbad, SweeneyTodd, THE_PROTECTOR, TV_Recycling,
      T_r_zerhacken, TheBigBangS01E01Pilot, TheBigBangS01E02TheBigBranHypothesis, TheLastManOnearth, TheLittleShopofHorrors,
      TheRoyalTenenbaums, The_Fugitive_2, The_Fugitive_4, The_Fugitive_5, The_Fugitive_6, The_Matrix_1,
      The_Matrix_3, The_Matrix_6, The_Matrix_Revolutions_5, The_Matrix_Revolutions_6, Two_Towers_1, Two_Towers_2,
      Two_Towers_5, UNREPEATABLE, Vorschlaghammer__die_Erste, Vorschlaghammer_gegen_Kudugal, Wayne_Rooney_At_Home_Funny_Must_See,
      When_It_s_Nice_Out, americanthrift1, eddieizzardcircle, gangboy256kb, happy_go_lovely, jonhs_netfreemovies_holygrail,
      likebeckam, prelinger_LetsBeGo1953, prelinger_LetsPlay1949, preparationoffoods256kb, prideandprejudice1,
      schrank_kaput_geschlagen, veoh_harold_and_kumar, wut_ablassen__ganz_legal]
    validation: [20060723sfjffjewcy, AboutABoy, Atlantis-__Hit_Me_With_Your_Rhythm_Stick_, CastAway2,
      CharlieAndTheChocolateFactory, Collins_getting_hit_with_a_stick_on_the_head, Drum_Beats_-_Drum_Beats-_Slow_Blues,
      Eurotrip, Fellowship_5, Fellowship_6, Finding_Forrester_1, HARD_FACE_SLAP_COMPILATION_-_THE_FUNNIEST_FACE_SLAPS_EVER___-_Old_school_Vids,
      IamLegend, Juno, MeettheParents, Oceans11, RETURN_OF_THE_KING, Schnaaper_Crew__Eisbaden__2007_,
      TheBoondockSaints, The_House_on_Haunted_Hill, Two_Towers_7, Veoh_Alpha_Dog_1, Vorschlaghammer, WeddingCrashers,
      nameunknown256kb, prelinger_ControlY1950]
    test: [20060723sfjffbartsinger, 20060723sfjffbumblebeesuitman, 20060723sfjffjewgotmail, 20060723sfjffkillerskiss,
      20060723sfjffschmoozer, 24_Baseball_hits_in_31_seconds, AMADEUS, A_Beautiful_Mind_3, A_compilation_of_slaps,
      BIG_FISH, BLACK_HAWK_DOWN, Baseball_Bat_V_S__Computer_Monitor, DONNIE_DARKO, Destruction_of_a_TV,
      Faith_Rewarded, NOVA_ELEGANTUNIVERSE1, NoCountryForOldMen, Oceans13, Panic_in_the_Streets, Pirates_6,
      Prelinger_HabitPat1954, Prelinger_LetYours1940, Return_of_the_King_1, Return_of_the_King_11, Return_of_the_King_8,
      SafetyHarmHidesatHome, The_Fugitive_3, The_Matrix_5, TrumanShow, Two_Towers_3, Veoh_Alpha_Dog_2,
      chris_troy_getting_hit_in_the_back_with_a_stick, metacafe_coolsoccer, prelinger_they_grow_up_so_fast_1,
      xbox_360_massive_destruction]
  surveillance_fights:
    train: [source002, source003, source005, source007, source011, source014, source015, source019, source021,
      source023, source025, source031, source033, source034, source037, source038, source039, source041,
      source043]
    validation: [camnet, source006, source009, source013, source026, source035]
    test: [source001, source010, source017, source018, source022, source027, source029, source030, source042,
      synopsis]
# HMDB51 subjects whose hits are at drums, cars and furniture (model-labelled, from their titles).
hit_things: [Bela_B__am_Schlagzeug_bei__zu_sp_t__am_23_08_08_Uelzen, Blues_Shuffle_Drum_Beats_-_Blues_Drum_Beats-_Crash_on__Four_And_,
  Einde_van_Opel_Kadett, Failure_of_Printers__printer_destruction_video_, Joey_Jordison_drum_solo, Mac_Smashing,
  Opel_vs_Vorschlaghammer, TV_Recycling, T_r_zerhacken, Vorschlaghammer__die_Erste, Vorschlaghammer_gegen_Kudugal,
  schrank_kaput_geschlagen, wut_ablassen__ganz_legal]
# HMDB51's still shots of running and walking, in the validation and test splits, whose actor is not
# seen from head to feet in two of three stills (model-labelled, without regard to any result).
partly_seen: [20060723sfjffbartsinger_run_f_nm_np1_fr_med_1, AMADEUS_walk_f_nm_np1_fr_med_1,
  BIG_FISH_walk_f_nm_np1_ri_bad_0, BLACK_HAWK_DOWN_run_f_nm_np1_ba_med_31,
  BLACK_HAWK_DOWN_run_f_nm_np1_ri_med_17, BLACK_HAWK_DOWN_walk_f_nm_np1_le_med_7,
  Prelinger_HabitPat1954_walk_f_nm_np6_fr_med_20, TrumanShow_walk_f_nm_np1_le_med_4,
  Veoh_Alpha_Dog_2_walk_f_nm_np1_fr_med_9, Veoh_Alpha_Dog_2_walk_f_nm_np1_ri_med_8,
  prelinger_they_grow_up_so_fast_1_walk_f_nm_np1_fr_med_5, 20060723sfjffjewcy_run_f_nm_np1_ba_med_3,
  CharlieAndTheChocolateFactory_run_f_nm_np1_fr_med_24, CharlieAndTheChocolateFactory_run_f_nm_np1_le_bad_16,
  Eurotrip_walk_f_nm_np1_fr_med_8, Finding_Forrester_1_walk_f_nm_np1_fr_bad_1,
  IamLegend_run_f_nm_np1_fr_med_13, IamLegend_walk_f_nm_np1_ri_bad_8, IamLegend_walk_f_nm_np1_ri_med_7,
  Juno_walk_f_nm_np1_fr_med_1, RETURN_OF_THE_KING_walk_f_nm_np1_ba_med_25,
  RETURN_OF_THE_KING_walk_f_nm_np1_fr_bad_24, TheBoondockSaints_walk_f_nm_np1_ba_med_2,
  TheBoondockSaints_walk_f_nm_np1_fr_bad_57, The_House_on_Haunted_Hill_walk_f_nm_np1_ba_med_0,
  Veoh_Alpha_Dog_1_walk_f_nm_np1_fr_med_15, Veoh_Alpha_Dog_1_walk_f_nm_np1_ri_med_24,
  Veoh_Alpha_Dog_1_walk_f_nm_np2_fr_med_39]
